"""One worker under slow model calls, slow tools and long functions."""
