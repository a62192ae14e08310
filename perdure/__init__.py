"""LLM agents on Temporal: a run survives crashes, no write happens twice, and every write can be undone.

The public API is `__all__` here and in `errors`, `messages`, `models`, `toolkits`, `http`, `temporal`,
`testing` and `cli`, with the members that docs/reference/api.md lists. All else is private.
"""

import sys

if (_workflow := sys.modules.get("temporalio.workflow")) and _workflow.unsafe.in_sandbox():
    # Temporal's sandbox imports this module afresh and forbids opening the stub, so ask the worker's copy.
    _sandboxed = sys.modules.pop(__name__)
    with _workflow.unsafe.imports_passed_through():
        __getattr__ = __import__(__name__).__getattribute__
    sys.modules[__name__] = _sandboxed
else:
    import lazy_loader

    # An SDK takes up to a second to import, so each name in `__init__.pyi` is imported when first used.
    __getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
