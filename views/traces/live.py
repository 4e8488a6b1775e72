"""The base of a trace's views."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from runglass.backend.traces.shown import Shown
from runglass.models.reader import Reader
from runglass.models.traces.model import Selection, TraceModel

_RETRY_MS = 100


class LiveView(QWidget):
    """Loads when the trace or the selection changes, but only while it shows."""

    def __init__(self, model: TraceModel) -> None:
        super().__init__()
        self.model = model
        self._is_stale = True
        self._loaded_for: Selection | None = None
        self._retry = QTimer(self, singleShot=True, interval=_RETRY_MS)
        self._retry.timeout.connect(self._catch_up)
        model.changed.connect(self.reload)

    def load(self, shown: Shown) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        self._is_stale = True
        self._catch_up()

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def _catch_up(self) -> None:
        shown, selection = self.model.shown, self.model.selection
        if not (self._is_stale and shown and self.isVisible()):
            return
        # New draws wait for a load under way, which a quick sampler would cancel every time.
        if selection == self._loaded_for and any(r.busy for r in self.findChildren(Reader)):
            self._retry.start()
            return
        self._is_stale, self._loaded_for = False, selection
        self.load(shown)
