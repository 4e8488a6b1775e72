import platform
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap, QPixmapCache
from PySide6.QtWidgets import QTableView

from tests.support.data import DATA
from tests.support.window import choose, drop, wait_until

WORKERS_THAT_HELD_ARRAYS = """
import threading, numpy, psutil
from concurrent.futures import ThreadPoolExecutor
from runglass.app.application import Application
from runglass.app.memory import return_free_memory

application, all_started = Application(["runglass"]), threading.Barrier(4)
def work(_):
    all_started.wait()
    for _ in range(3):
        numpy.ones(20_000_000, numpy.uint8)

before = psutil.Process().memory_info().rss
with ThreadPoolExecutor(4) as workers:
    list(workers.map(work, range(4)))
return_free_memory()
print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heaps are tuned")
def test_what_workers_have_freed_goes_back_to_the_system():
    kept_bytes = int(subprocess.check_output([sys.executable, "-c", WORKERS_THAT_HELD_ARRAYS]))
    assert kept_bytes < 10_000_000


def test_qts_pictures_of_controls_go_soon_after_a_source_is_closed(window):
    drop(window, DATA / "merged.zip")
    assert QPixmapCache.insert("a scroll bar", QPixmap(12, 600))
    choose(window, "close")
    wait_until(lambda: not QPixmapCache.find("a scroll bar", QPixmap()), timeout=10)


def test_the_style_sheet_watches_for_the_end_of_a_closed_pages_viewports(window):
    """Qt forgets only the widgets that have this mark. The soak benchmark counts the bytes."""
    mark = Qt.WidgetAttribute.WA_StyleSheet
    tables = drop(window, DATA / "merged.zip").findChildren(QTableView)
    viewport = next(table for table in tables if table.isVisible()).viewport()
    assert not viewport.testAttribute(mark)
    choose(window, "close", wait=False)
    assert viewport.testAttribute(mark)
