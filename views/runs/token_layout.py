"""Tokens set as running text in any script, and the place of each token behind that text.

Lines are broken from the tokens' widths, which any thread can do. Qt shapes a line and orders its
directions only once it is looked at, so a long text costs little more than its visible lines.
"""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QFontMetricsF,
    QPainter,
    QTextCharFormat,
    QTextLayout,
    QTextOption,
)

from runglass.backend.core.progress import Progress
from runglass.backend.runs.contents import Contents
from runglass.backend.runs.spelling import is_right_to_left, marked, spell, visible
from runglass.models.items import shortened
from runglass.models.runs.turns import running_texts

_LONGEST_TOKEN = 48
_PLAIN_PROMPT_CHARACTERS = 20_000
_WORD = re.compile(r"\n|[^\S\n]*\S{1,40}|[^\S\n]{1,8}")
# A line ends early by up to so many tokens, to end between words.
_LONGEST_WORD = 12
_LINES_KEPT = 500


class TextPiece(NamedTuple):
    """What one token adds to the running text."""

    text: str
    #: Whether it also has a part in the last character before it.
    continues: bool = False
    is_bold: bool = False
    is_muted: bool = False


class _ShapedLine(NamedTuple):
    """One row of a line, as Qt has set it."""

    text: QTextLayout
    #: The left and right edges of each piece. One in which the direction changes has several.
    spans: list[list[tuple[int, int]]]


def text_pieces(contents: Contents) -> list[TextPiece]:
    """A piece for each token. Those that were generated are bold, and a template's are muted."""
    pieces = running_pieces(running_texts(contents), bold_from=contents.prompt_length)
    pairs = zip(pieces, contents.tokens, strict=True)
    return [piece._replace(is_muted=True) if token.template else piece for piece, token in pairs]


def running_pieces(texts: Sequence[str], bold_from: float = math.inf) -> list[TextPiece]:
    """A piece for each token's text. Those from the position `bold_from` on are bold."""
    running, pieces = cache(_as_running_text), []
    for position, spelt in enumerate(spell(texts)):
        continues = spelt[0].part > 1
        own = "".join(one.text for one in spelt if one.part == 1)
        shown = running(own) if own or not continues else ""
        pieces.append(TextPiece(shown, continues, position >= bold_from))
    return pieces


def prompt_pieces(prompt: str) -> list[TextPiece]:
    """A piece for each word of a prompt whose tokens are unknown."""
    words = _WORD.findall(shortened(prompt, _PLAIN_PROMPT_CHARACTERS))
    return [TextPiece(_as_running_text(word), is_muted=True) for word in words]


class TokenLayout:
    """One or more rows of pieces, which break into lines at the same places.

    It can be made on any thread, and is then used on the window's. The pieces from the number
    `skipped` on are tokens, with the rising `positions`, by default from 0 on. A new line
    starts at each position that has one of the `headings`.
    """

    def __init__(
        self,
        rows: Sequence[Sequence[TextPiece]],
        font: QFont,
        width: int,
        progress: Progress,
        *,
        skipped: int = 0,
        positions: Sequence[int] | None = None,
        headings: Mapping[int, str] | None = None,
    ) -> None:
        self.rows, self._font, self._width = rows, font, width
        count = max(map(len, rows))
        self.positions = range(count - skipped) if positions is None else positions
        self._skipped, self.headings = skipped, headings or {}
        self._text_height = QFontMetrics(font).height()
        self.row_height = round(self._text_height * 1.4) - 2
        #: From one line to the next. Lines of several rows stand further apart.
        self.line_height = len(rows) * self.row_height + (2 if len(rows) == 1 else 12)
        self._muted = QColor()
        self._has_muted = any(piece.is_muted for row in rows for piece in row)
        self._shaped = lru_cache(_LINES_KEPT)(self._shape)
        self._advances = [self._measure(row, count, progress) for row in rows]
        self._columns = list(map(max, zip(*self._advances, strict=True)))
        #: The first piece of each line, and then the end.
        self._starts = [*self._break_lines(progress), count]
        self._directions = [list(self._find_directions(row)) for row in rows]
        self.height = (len(self._starts) - 1) * self.line_height

    def lines_between(self, top: int, bottom: int) -> range:
        """The lines that touch those heights."""
        last = min(bottom // self.line_height, len(self._starts) - 2)
        return range(max(0, top // self.line_height), last + 1)

    def positions_in(self, line: int) -> Sequence[int]:
        start, stop = (max(0, at - self._skipped) for at in self._starts[line : line + 2])
        return self.positions[start:stop]

    def line_of(self, position: int) -> int:
        return bisect_right(self._starts, self._piece_of(position)) - 1

    def boxes(self, line: int, row: int = 0) -> Iterator[tuple[int, QRect]]:
        """The position and the box of each token in a row of a line."""
        top = line * self.line_height + row * self.row_height
        spans = self._shaped(line, row).spans[max(0, self._skipped - self._starts[line]) :]
        for position, edges in zip(self.positions_in(line), spans, strict=False):
            for left, right in edges:
                yield position, QRect(left, top, max(1, right - left - 1), self.row_height)

    def box(self, position: int) -> QRect:
        """Around a position's token in all rows."""
        around, line = QRect(), self.line_of(position)
        for row in range(len(self.rows)):
            around |= next((box for at, box in self.boxes(line, row) if at == position), QRect())
        return around

    def position_near(self, point: QPoint) -> int | None:
        """The token at a point, or the nearest one in its line."""
        for line in self.lines_between(point.y(), point.y()):
            places = (place for row in range(len(self.rows)) for place in self.boxes(line, row))
            nearest = min(places, key=lambda place: _distance(place[1], point), default=None)
            return nearest[0] if nearest else None
        return None

    def paint_text(self, painter: QPainter, lines: range, ink: QColor, muted: QColor) -> None:
        if self._has_muted and muted != self._muted:
            self._muted = muted
            self._shaped.cache_clear()
        painter.setPen(ink)
        for line in lines:
            for row in range(len(self.rows)):
                top = line * self.line_height + row * self.row_height
                self._shaped(line, row).text.draw(painter, QPointF(0, top))

    def _piece_of(self, position: int) -> int:
        return self._skipped + bisect_left(self.positions, position)

    def _measure(self, row: Sequence[TextPiece], count: int, progress: Progress) -> list[float]:
        """The width of each of `count` pieces by itself, which joined letters rarely exceed."""
        bold = QFont(self._font)
        bold.setWeight(QFont.Weight.DemiBold)
        advance = [_cached_advance(font) for font in (self._font, bold)]
        widths = [0.0] * count
        for at, piece in enumerate(row):
            progress.check()
            widths[at] = advance[piece.is_bold](piece.text)
        return widths

    def _pieces_at(self, at: int) -> list[TextPiece]:
        return [row[at] for row in self.rows if at < len(row)]

    def _break_lines(self, progress: Progress) -> list[int]:
        newlines = {at + 1 for row in self.rows for at, one in enumerate(row) if _ends_line(one)}
        newlines.update(map(self._piece_of, self.headings))
        starts, filled = [], 0.0
        for at, width in enumerate(self._columns):
            if at == 0 or at in newlines:
                starts.append(at)
                filled = 0
            elif filled + width > self._width and (start := self._best_break(starts[-1], at)):
                progress.check()
                starts.append(start)
                filled = sum(self._columns[start:at])
            filled += width
        return starts

    def _best_break(self, line_start: int, overflow: int) -> int | None:
        """Where the next line starts: at a word if one is near, and never within a character."""
        fallback = None
        for at in range(overflow, max(line_start, overflow - _LONGEST_WORD), -1):
            pieces = self._pieces_at(at)
            if not any(map(_joins_character, pieces)):
                if all(piece.text[0] in " ␣" for piece in pieces):
                    return at
                fallback = fallback or at
        return fallback

    def _find_directions(self, row: Sequence[TextPiece]) -> Iterator[bool]:
        """For each line, whether it runs from right to left, as its paragraph's first letter."""
        direction, headed = None, set(map(self._piece_of, self.headings))
        for start, stop in pairwise(self._starts):
            pieces = row[start:stop]
            if direction is None or start in headed:
                direction = is_right_to_left("".join(piece.text for piece in pieces))
            yield bool(direction)
            if pieces and _ends_line(pieces[-1]):
                direction = None

    def _shape(self, line: int, row: int) -> _ShapedLine:
        start, stop = self._starts[line : line + 2]
        pieces = self.rows[row][start:stop]
        ends = [0]  # in Qt's units, of which a character beyond the basic plane takes two
        for piece in pieces:
            ends.append(ends[-1] + len(piece.text.encode("utf-16-le")) // 2)
        option = QTextOption(Qt.AlignmentFlag.AlignLeading)
        option.setWrapMode(QTextOption.WrapMode.NoWrap)
        option.setFlags(QTextOption.Flag.IncludeTrailingSpaces)
        if self._directions[row][line]:
            option.setTextDirection(Qt.LayoutDirection.RightToLeft)
            option.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignAbsolute)
        else:
            option.setTextDirection(Qt.LayoutDirection.LeftToRight)
        text = QTextLayout("".join(piece.text for piece in pieces), self._font)
        text.setTextOption(option)
        text.setCacheEnabled(True)
        text.setFormats([*self._styles(pieces, ends), *self._paddings(row, start, ends)])
        text.beginLayout()
        only = text.createLine()
        only.setLineWidth(self._width)
        # A fallback font may be taller, and must not move the baseline.
        baseline = (self.row_height - self._text_height) // 2 + QFontMetrics(self._font).ascent()
        only.setPosition(QPointF(0, baseline - only.ascent()))
        text.endLayout()
        return _ShapedLine(text, _spans(text, pieces, ends))

    def _styles(
        self, pieces: Sequence[TextPiece], ends: list[int]
    ) -> Iterator[QTextLayout.FormatRange]:
        at = 0
        for (is_bold, is_muted), alike in groupby(pieces, lambda one: (one.is_bold, one.is_muted)):
            style, count = QTextCharFormat(), len(list(alike))
            if is_bold:
                style.setFontWeight(QFont.Weight.DemiBold)
            if is_muted:
                style.setForeground(self._muted)
            yield _format_range(ends[at], ends[at + count], style)
            at += count

    def _paddings(self, row: int, start: int, ends: list[int]) -> Iterator[QTextLayout.FormatRange]:
        """Room after the narrower token of each column, which keeps token above token.

        Letters that join cannot be parted, so there the room waits for one that can.
        """
        pieces, owed = self.rows[row], 0.0
        for at, end in enumerate(ends[1:-1], start):
            owed += self._columns[at] - self._advances[row][at]
            if owed and _stands_alone(pieces[at]) and not _joins_character(pieces[at + 1]):
                style = QTextCharFormat()
                style.setFontLetterSpacingType(QFont.SpacingType.AbsoluteSpacing)
                style.setFontLetterSpacing(owed)
                yield _format_range(end - 1, end, style)
                owed = 0


def _spans(
    text: QTextLayout, pieces: Sequence[TextPiece], ends: list[int]
) -> list[list[tuple[int, int]]]:
    """The edges of each piece in a shaped line. Pieces that share a glyph get a slice each."""
    reaches = list(_reaches(text, pieces, ends))
    cuts = sorted({edge for reach in reaches for edge in reach})
    owners: dict[tuple[int, int], list[int]] = {}
    for number, (start, stop) in enumerate(reaches):
        for stretch in pairwise(cuts[bisect_right(cuts, start) - 1 : bisect_right(cuts, stop)]):
            owners.setdefault(stretch, []).append(number)

    line = text.lineAt(0)
    found: list[list[tuple[int, int]]] = [[] for _ in pieces]
    for (start, stop), sharers in owners.items():
        for glyphs in line.glyphRuns(start, stop - start):
            box = glyphs.boundingRect()
            share = box.width() / len(sharers)
            for slot, number in enumerate(sharers[::-1] if glyphs.isRightToLeft() else sharers):
                left = box.left() + slot * share
                found[number].append((round(left), round(left + share)))
    return list(map(_joined, found))


def _reaches(
    text: QTextLayout, pieces: Sequence[TextPiece], ends: list[int]
) -> Iterator[tuple[int, int]]:
    """Where in the text each piece starts and stops, widened to whole characters.

    A line of only a character's later bytes has no text, and Qt calls no position in it valid.
    """
    for piece, (start, stop) in zip(pieces, pairwise(ends), strict=True):
        if piece.continues and start:
            start -= 1
        while start > 0 and not text.isValidCursorPosition(start):
            start -= 1
        while stop < ends[-1] and not text.isValidCursorPosition(stop):
            stop += 1
        yield start, stop


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The spans from left to right, with those that touch made one."""
    joined: list[tuple[int, int]] = []
    for left, right in sorted(spans):
        if joined and left <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(right, joined[-1][1])
        else:
            joined.append((left, right))
    return joined


def _format_range(start: int, stop: int, style: QTextCharFormat) -> QTextLayout.FormatRange:
    made = QTextLayout.FormatRange()
    made.start, made.length, made.format = start, stop - start, style
    return made


def _distance(box: QRect, point: QPoint) -> tuple[int, int]:
    """How far a point is from a box: up or down, and then across."""
    down = max(box.top() - point.y(), point.y() - box.bottom(), 0)
    return down, max(box.left() - point.x(), point.x() - box.right(), 0)


def _ends_line(piece: TextPiece) -> bool:
    return piece.text.endswith("↵")


def _joins_character(piece: TextPiece) -> bool:
    """Whether the piece starts within a character, with some of its bytes or with an accent."""
    return piece.continues or unicodedata.category(piece.text[0])[0] == "M"


def _stands_alone(piece: TextPiece) -> bool:
    """Whether the piece ends in a sign that never joins the next, as Arabic or Indic letters do."""
    last = piece.text[-1:]
    return "" < last < "\u0300" or "\u0370" <= last < "\u0590" or "\u2010" <= last < "\ud800"


def _as_running_text(text: str) -> str:
    """The text with marks. Spaces stay spaces, unless the token has nothing else to show."""
    if not text.strip(" "):
        return visible(text[:_LONGEST_TOKEN])
    return " ".join(map(marked, shortened(text, _LONGEST_TOKEN).split(" ")))


def _cached_advance(font: QFont) -> Callable[[str], float]:
    metrics = QFontMetricsF(font)
    # Given Qt's own method, `cache` would ask for its docstring, which PySide takes 20 ms to write.
    return cache(lambda text: metrics.horizontalAdvance(text))
