"""A sketch as PNG, SVG or PDF. These may run on any thread."""

from PySide6.QtCore import QBuffer, QMarginsF, QPoint, QRect, QSize, QSizeF
from PySide6.QtGui import QImage, QImageWriter, QPageSize, QPaintDevice, QPdfWriter

from runglass.views.common.sketch import Sketch

FIGURE_KINDS = {".png": "PNG image", ".svg": "SVG drawing", ".pdf": "PDF document"}

#: Three pixels for each on screen come to about 300 dpi.
_PIXEL_RATIO = 3
_SCREEN_DPI = 96
_INCHES_A_METRE = 39.37


def to_image(sketch: Sketch) -> QImage:
    image = QImage(sketch.bounds.size() * _PIXEL_RATIO, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_PIXEL_RATIO)
    sketch.replay(image)
    image.setDotsPerMeterX(round(_PIXEL_RATIO * _SCREEN_DPI * _INCHES_A_METRE))
    image.setDotsPerMeterY(image.dotsPerMeterX())
    return image


def to_file(sketch: Sketch, suffix: str) -> bytes:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    if suffix.lower() == ".png":
        QImageWriter(buffer, b"png").write(to_image(sketch))
    else:
        device = _svg if suffix.lower() == ".svg" else _pdf
        sketch.replay(device(buffer, sketch.bounds.size()))
    return bytes(buffer.data().data())


def _svg(buffer: QBuffer, size: QSize) -> QPaintDevice:
    from PySide6.QtSvg import QSvgGenerator

    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the older version cannot clip
    generator.setOutputDevice(buffer)
    generator.setResolution(_SCREEN_DPI)
    generator.setSize(size)
    generator.setViewBox(QRect(QPoint(), size))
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
