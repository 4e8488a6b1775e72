"""Making imports cheaper, since they are most of the time to the first picture."""

import builtins
import gc
import importlib
import os


def let_idle_threads_sleep() -> None:
    """Call it before numpy loads, whose threads would spin for a tenth of a second after each use.

    On few cores that delays the start, the workers and the GUI thread.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # 2¹⁶ cycles


def quicken_imports() -> None:
    """Stop the cycle collector until `memory.Collector` takes over, and remove PySide's hook.

    That hook serves `from __feature__`, which we do not use. It reads the source of every module
    that is imported, to see whether that mentions PySide.
    """
    gc.disable()
    importlib.import_module("PySide6")
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
