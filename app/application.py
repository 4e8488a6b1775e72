"""The Qt application, as the window, `render` and the tests all need it."""

import gc
import sys
from pathlib import Path

from PySide6.QtCore import QEvent, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from runglass.views.common.theme import appearance

DATA = Path(__file__).parent / "data"
DEMO_RUN = DATA / "demo.zip"

_COLLECT_MS = 250
_FULL_COLLECTION_AFTER = 200_000


class Application(QApplication):
    #: Carries a list of paths that the system, or a second start, asks us to open.
    files_opened = Signal(object)

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self.setApplicationName("Runglass")
        self.setDesktopFileName("runglass")
        self.setWindowIcon(QIcon(str(DATA / "icon.svg")))
        self.setStyle("Fusion")
        appearance().choose_theme("system")
        # A busy worker keeps the GIL this long each time that the GUI thread wants it back.
        sys.setswitchinterval(0.0005)
        # Python's collector runs on any thread, and would destroy Qt objects there.
        gc.disable()
        self._survivors = 0
        self._collector = QTimer(self, interval=_COLLECT_MS)
        self._collector.timeout.connect(self._collect)
        self._collector.start()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.file():  # from Finder
            self.files_opened.emit([Path(event.file())])
            return True
        return super().event(event)

    def _collect(self) -> None:
        """Young objects often, and all of them when enough has piled up to be worth the pause."""
        young = gc.get_count()[0]
        if young > gc.get_threshold()[0]:
            self._survivors += young - gc.collect(0)
        if self._survivors > _FULL_COLLECTION_AFTER:
            self._survivors = 0
            gc.collect()
