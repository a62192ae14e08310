"""LLM agents on Temporal: a run survives crashes, no write happens twice, and every write can be undone.

The public API is `__all__` here and in `errors`, `messages`, `models`, `toolkits`, `http`, `testing` and
`cli`, with the members that docs/api.md lists. All else is private.
"""

import lazy_loader

# An SDK takes up to a second to import, so each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
