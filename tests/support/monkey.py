"""A seeded user who opens, clicks, scrubs and closes at random, and often does not wait."""

import random
import sys
import threading
from collections import deque
from typing import NamedTuple

import psutil
import pytest
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QLineEdit, QMenu, QWidget

from runglass.app.application import DEMO_EXPLANATION
from runglass.app.memory import free_what_is_unused, return_free_memory
from runglass.backend.core.errors import RequestError
from runglass.models.thread_pool import thread_pool
from tests.backend.runs.made_sets import (
    make_chat_run,
    make_encoder_run,
    make_translation_run,
    make_vision_run,
)
from tests.support.data import DATA, unpack
from tests.support.samples import one_of_each
from tests.support.window import (
    LEFT,
    NONE,
    answer_file_dialogs,
    answer_questions,
    answer_texts,
    drop,
    send_move,
    send_wheel,
    settle,
)

KEY_NAMES = "Left Right Up Down PageUp PageDown Home End Plus Minus 0 Space Return Tab Escape"
KEY_NAMES += " F BracketLeft BracketRight"
KEYS = [Qt.Key[f"Key_{name}"] for name in KEY_NAMES.split()]
MODIFIERS = [NONE] * 4 + [Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier]
TYPED = ["", "a", "5", "loss > 0.5", "((", "<b>", "mu", "1e99", "-1"]
OTHER_LOGS = ["structlog.jsonl", "otel.jsonl", "diverged.jsonl", "lightning_metrics.csv"]
WAYS_TO_KEEP_PLACE = ["bookmark", "rename", "back", "back forward"]
MOST_OPEN = 5
RUN_MAKERS = make_encoder_run, make_translation_run, make_vision_run, make_chat_run


class Footprint(NamedTuple):
    widgets: int
    threads: int
    megabytes: float


def _refuse_model(*_):
    raise RequestError("", "the random user loads no model")


class Monkey:
    def __init__(self, window, scratch, seed):
        self.window, self.rng = window, random.Random(seed)
        self.history = deque(maxlen=12)
        self.kinds_seen = set()
        self._kept_open = None
        base = scratch / "runs"
        for name in ("gpt2_baseline.zip", "gpt2_ablated.zip"):
            unpack(name, base)
        damaged = base / "gpt2_ablated"
        (damaged / "tensors/attention.zarr/5.4.11.0.0").write_bytes(b"torn")
        others = ["merged.zip", "interrupted.zarr.zip", "matrix_datetime.zarr.zip", "README.md"]
        logs = unpack("logs.zip", scratch)
        kinds = [*one_of_each(scratch).values(), logs / "sweep.zip", logs / "resumed.jsonl"]
        #: Opened first, so that even a short run meets the kinds, however a view is laid out.
        self._unseen = self.rng.sample(kinds, len(kinds))
        self.paths = [*kinds, base, damaged, *(DATA / n for n in others)]
        self.paths.append(scratch / "hct" / "original.safetensors")
        self.paths += [logs / name for name in OTHER_LOGS]
        #: Those of other models than decoders, and an explanation.
        self.special_runs = [make(scratch / make.__name__) for make in RUN_MAKERS]
        self.special_runs.append(DEMO_EXPLANATION)
        self.paths += self.special_runs
        self._weights = {
            self.open: 4, self.close: 2, self.switch_view: 10, self.click: 30, self.press: 18,
            self.drag: 10, self.scroll: 8, self.hover: 8, self.type: 3, self.choose: 5,
            self.context_menu: 3, self.resize: 1, self.keep_place: 4, self.make_figure: 1,
        }  # fmt: skip

    def stay_with(self, *paths):
        """From now on, open only these."""
        self.paths, self._unseen = list(paths), list(paths)

    def run(self, count):
        """Any exception, on the GUI thread or a worker, fails the run."""
        raised = []
        # Dialogs are dismissed, so that nothing is deleted, written or downloaded.
        dismisser = QTimer(interval=20)
        dismisser.timeout.connect(self.dismiss)
        dismisser.start()
        with pytest.MonkeyPatch.context() as patch:
            answer_file_dialogs(patch, "")
            answer_questions(patch, yes=False)
            answer_texts(patch, "<b>")
            patch.setattr("runglass.models.explain.asking.try_heads", _refuse_model)
            patch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
            for _ in range(count):
                self.act()
                if raised:
                    raised[0].add_note("after " + "\n".join(self.history))
                    raise raised[0]
        dismisser.stop()

    def act(self):
        (action,) = self.rng.choices(list(self._weights), list(self._weights.values()))
        page = self.window.page
        if page is None:
            action = self.open
        else:
            self.kinds_seen.add(page.source.kind)
        self.history.append(
            f"{action.__name__} in {page and (page.source.kind, page.current_view)}"
        )
        action()
        self.dismiss()
        if action == self.open or self.rng.random() < 0.3:
            settle()
        else:
            QApplication.processEvents()

    def rest(self):
        """Close everything, and measure what stays."""
        self.window.open_pages.close_all()
        self.window.resize(1280, 720)  # its picture takes up to 6 MB
        for _ in self.window.bookmarks.all:
            self.window.panels.bookmarks.removal_asked.emit(0)
        QApplication.clipboard().clear()  # the last plot copied, of any size up to 50 MB
        for row in self.window.panels.jobs.rows():
            row.deleteLater()
        settle()
        # As the window does by itself, a moment after a source is closed.
        free_what_is_unused()
        settle()
        thread_pool().shut_down()
        return_free_memory()
        widgets = [w for w in QApplication.allWidgets() if not self.window.welcome.isAncestorOf(w)]
        threads = [t for t in threading.enumerate() if not t.daemon]
        return Footprint(len(widgets), len(threads), psutil.Process().memory_info().rss / 1e6)

    def open(self):
        if len(self.window.sources()) >= MOST_OPEN:
            self.window.close_source(self.rng.choice(self.window.sources()))
        path = self._unseen.pop() if self._unseen else self.rng.choice(self.paths)
        drop(self.window, path, wait=False)

    def close(self):
        self.window.trigger("close")

    def switch_view(self):
        tabs = self.window.page.tabs
        tabs.setCurrentIndex(self.rng.randrange(max(1, tabs.count())))

    def click(self):
        widget = self.pick()
        send = QTest.mouseDClick if self.rng.random() < 0.1 else QTest.mouseClick
        send(widget, LEFT, self.rng.choice(MODIFIERS), self.point_in(widget))

    def press(self):
        widget = self.pick(surface=False)
        widget.setFocus()
        QTest.keyClick(widget, self.rng.choice(KEYS), self.rng.choice(MODIFIERS[:-1]))

    def drag(self):
        widget = self.pick()
        QTest.mousePress(widget, LEFT, self.rng.choice(MODIFIERS), self.point_in(widget))
        for _ in range(3):
            send_move(widget, end := self.point_in(widget), LEFT)
        QTest.mouseRelease(widget, LEFT, NONE, end)

    def scroll(self):
        widget = self.pick()
        send_wheel(widget, self.point_in(widget), self.rng.choice([-20, -3, -1, 1, 3, 20]))

    def hover(self):
        widget = self.pick()
        send_move(widget, self.point_in(widget))

    def type(self):
        if boxes := [box for box in self.window.page.findChildren(QLineEdit) if box.isVisible()]:
            box = self.rng.choice(boxes)
            box.selectAll()
            QTest.keyClicks(box, self.rng.choice(TYPED) + "\r")

    def choose(self):
        self.window.trigger(self.rng.choice(sorted(self.window.menu_actions.keys() - {"quit"})))

    def keep_place(self):
        for action in self.rng.choice(WAYS_TO_KEEP_PLACE).split():
            self.window.trigger(action)
        for _ in range(2):  # as if this user had stayed for a moment
            self.window.history._look()
        if (marks := self.window.bookmarks.all) and self.rng.random() < 0.3:
            self.window.bookmarks.go_to(self.rng.choice(marks))

    def make_figure(self):
        """Other dialogs are dismissed at once. This one gets to draw, and to have a box changed."""
        self.window.trigger("plot.save")
        if dialog := QApplication.activeModalWidget():
            box = self.rng.choice([b for b in dialog.findChildren(QLineEdit) if b.isVisible()])
            box.selectAll()
            QTest.keyClicks(box, self.rng.choice([*TYPED, "0.0, 1.1"]))
            self._kept_open = dialog
            settle()
            self._kept_open = None

    def context_menu(self):
        widget = self.pick()
        point = self.point_in(widget)
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, widget.mapToGlobal(point))
        QApplication.sendEvent(widget, event)
        if isinstance(menu := QApplication.activePopupWidget(), QMenu) and menu.actions():
            self.rng.choice(menu.actions()).trigger()

    def resize(self):
        self.window.resize(self.rng.randint(700, 1600), self.rng.randint(500, 1000))

    def dismiss(self):
        for widget in QApplication.topLevelWidgets():
            if widget not in (self.window, self._kept_open) and widget.isVisible():
                widget.close()

    def pick(self, surface=True):
        """A control of the current page, or whatever lies under a random point of the window."""
        page = self.window.page
        shown = [w for root in (page, page.inspector) for w in root.findChildren(QWidget)]
        shown = [w for w in shown if w.isVisible() and w.focusPolicy() != Qt.FocusPolicy.NoFocus]
        if not shown or self.rng.random() < 0.4:
            panels = self.window.panels
            return panels.childAt(self.point_in(panels)) or panels
        widget = self.rng.choice(shown)
        return widget.viewport() if surface and isinstance(widget, QAbstractScrollArea) else widget

    def point_in(self, widget):
        return QPoint(
            self.rng.randint(1, max(1, widget.width())), self.rng.randint(0, widget.height())
        )
