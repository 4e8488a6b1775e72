"""`python packaging/screenshots/make.py [NAME ...]` makes the pictures in docs/images.

Each other module here has `stage(window, scratch)`, which brings the window into the state to
show. It may return another widget to photograph, such as a dialog. The pictures take the
system's font, and those in the docs have Noto Sans.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def photograph(name: str) -> Path:
    from runglass.backend.recording.resident import resident_model
    from tests.support.window import settle, shown_window

    picture = ROOT / "docs" / "images" / f"{name}.png"
    picture.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RUNGLASS_HOME"] = str(Path(scratch, "home"))
        with shown_window(1440, 810) as window:
            subject = runpy.run_path(str(HERE / f"{name}.py"))["stage"](window, Path(scratch))
            window.refresh()
            window.show_status("")  # in place of a path that means nothing to the reader
            settle()
            (subject or window).grab().save(str(picture))
    resident_model().unload()  # or the next picture's status bar would show it
    return picture


if __name__ == "__main__":
    sys.path[0] = str(ROOT)  # the tests' helpers drive the window
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    for wanted in sys.argv[1:] or sorted(p.stem for p in HERE.glob("*.py") if p.stem != "make"):
        print(photograph(wanted))
