"""Language models: one file for each provider, and models that wrap models."""

import lazy_loader

# An SDK takes up to a second to import, so each name in `__init__.pyi` is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
