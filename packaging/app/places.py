"""Where the app is built, and what its parts are called on this system."""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORK = ROOT / "build" / "app"
DIST = ROOT / "dist"

APP = DIST / ("Runglass.app" if sys.platform == "darwin" else "runglass")
#: The program that takes commands, within the app. A windowed one has no console on Windows.
COMMAND = {"darwin": "Contents/MacOS/runglass", "win32": "runglass-cli.exe"}.get(
    sys.platform, "runglass"
)
