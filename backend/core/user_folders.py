"""Where Runglass keeps its own files: never beside the data."""

import os
from pathlib import Path
from types import ModuleType


def cache_folder() -> Path:
    return _under_home("cache") or _platform().user_cache_path("runglass", appauthor=False)


def config_folder() -> Path:
    return _under_home("config") or _platform().user_config_path("runglass", appauthor=False)


def log_folder() -> Path:
    return _under_home("logs") or _platform().user_log_path("runglass", appauthor=False)


def _under_home(name: str) -> Path | None:
    """`RUNGLASS_HOME` moves everything, for clusters whose home folders are small."""
    home = os.environ.get("RUNGLASS_HOME")
    return Path(home, name) if home else None


def _platform() -> ModuleType:
    """Imported at first use, since most commands need none of these folders."""
    import platformdirs

    return platformdirs
