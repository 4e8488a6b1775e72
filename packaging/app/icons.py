"""The app's icon, in the form that each system wants."""

from pathlib import Path

from PIL import Image
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

_SIDE = 1024
_SUFFIXES = {"darwin": ".icns", "win32": ".ico"}


def make_icon(drawing: Path, folder: Path, system: str) -> Path:
    """`system` is as in `sys.platform`. Pillow adds the smaller sizes."""
    image = QImage(_SIDE, _SIDE, QImage.Format.Format_RGBA8888)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(drawing)).render(painter)
    icon = folder / f"runglass{_SUFFIXES.get(system, '.png')}"
    Image.frombytes("RGBA", (_SIDE, _SIDE), bytes(image.constBits())).save(icon)
    return icon
