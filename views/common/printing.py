"""Painting into PNG, SVG and PDF, on white."""

from collections.abc import Callable

from PySide6.QtCore import QBuffer, QMarginsF, QRect, QSize, QSizeF, Qt
from PySide6.QtGui import QImage, QImageWriter, QPageSize, QPaintDevice, QPainter, QPdfWriter

FIGURE_KINDS = {".png": "PNG image", ".svg": "SVG drawing", ".pdf": "PDF document"}
Paint = Callable[[QPainter], None]

#: Three pixels for each on screen come to about 300 dpi.
_PIXEL_RATIO = 3
_SCREEN_DPI = 96


def draw_image(size: QSize, paint: Paint) -> QImage:
    image = QImage(size * _PIXEL_RATIO, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_PIXEL_RATIO)
    _paint_on(image, size, paint)
    return image


def draw_file(suffix: str, size: QSize, paint: Paint) -> Callable[[], bytes]:
    """Compressing a PNG is slow, so it is left to whichever thread calls the result."""
    if suffix.lower() == ".png":
        image = draw_image(size, paint)
        return lambda: png_bytes(image)
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    device = _svg(buffer, size) if suffix.lower() == ".svg" else _pdf(buffer, size)
    _paint_on(device, size, paint)
    content = bytes(buffer.data().data())
    return lambda: content


def png_bytes(image: QImage) -> bytes:
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    return bytes(buffer.data().data())


def _paint_on(device: QPaintDevice, size: QSize, paint: Paint) -> None:
    with QPainter(device) as painter:
        painter.fillRect(QRect(0, 0, size.width(), size.height()), Qt.GlobalColor.white)
        paint(painter)


def _svg(buffer: QBuffer, size: QSize) -> QPaintDevice:
    from PySide6.QtSvg import QSvgGenerator

    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the older version cannot clip
    generator.setOutputDevice(buffer)
    generator.setResolution(_SCREEN_DPI)
    generator.setSize(size)
    generator.setViewBox(QRect(0, 0, size.width(), size.height()))
    generator.setTitle("")
    generator.setDescription("")
    return generator


def _pdf(buffer: QBuffer, size: QSize) -> QPaintDevice:
    writer = QPdfWriter(buffer)
    writer.setCreator("Runglass")
    writer.setResolution(_SCREEN_DPI)
    inches = QSizeF(size) / _SCREEN_DPI
    writer.setPageSize(
        QPageSize(inches, QPageSize.Unit.Inch, "", QPageSize.SizeMatchPolicy.ExactMatch)
    )
    writer.setPageMargins(QMarginsF())
    return writer
