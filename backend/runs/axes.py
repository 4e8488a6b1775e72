"""What the queries and keys of a set of attention stand for: tokens, or a picture's patches."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.units import format_count
from runglass.backend.files.tree import leads_outside
from runglass.backend.runs.documents import as_count
from runglass.backend.runs.tokens import Token, parse_prompt_tokens


class PatchGrid(NamedTuple):
    """A picture's patches, which follow some leading tokens row by row."""

    rows: int
    columns: int
    #: How many tokens, such as `[CLS]`, come before the first patch.
    leading: int
    #: The file in the run's folder that holds what the model saw.
    image: str | None = None

    def patch_at(self, position: int) -> tuple[int, int] | None:
        """A position's row and column. None for a leading token."""
        return divmod(position - self.leading, self.columns) if position >= self.leading else None

    def position_of(self, row: int, column: int) -> int:
        return self.leading + row * self.columns + column


@dataclass(frozen=True, eq=False)
class AttentionAxis:
    """The positions along the queries or the keys. Axes of one name are the same positions."""

    name: str
    #: One for each position, where a patch's text is `row,column`. `OWN_TOKENS` has none: ask
    #: `Contents.tokens_on`.
    tokens: tuple[Token, ...] = ()
    grid: PatchGrid | None = None

    @property
    def is_own(self) -> bool:
        """Whether it is the run's prompt and generated text, which grows by step."""
        return self.name == OWN_TOKENS.name


OWN_TOKENS = AttentionAxis("tokens")


def unlabelled_axis(name: str, length: int) -> AttentionAxis:
    """An axis of which only the length is known."""
    return AttentionAxis(name, (Token(),) * length)


def parse_axis(name: str, entry: Any, length: int, where: str) -> AttentionAxis:
    """The axis that an entry of `attention_axes` describes, which must have `length` positions."""

    def damage(cause: str) -> DamagedError:
        return DamagedError(where, f"the axis {name[:40]!r} {cause}")

    def require_length(count: int) -> None:
        if count != length:
            raise damage(f"has {format_count(count, 'position')}, but its attention has {length:,}")

    match entry:
        case {"tokens": listed} if (tokens := parse_prompt_tokens(listed)) is not None:
            require_length(len(tokens))
            return AttentionAxis(name, tokens)
        case {"grid": [height, width]} if (rows := as_count(height)) and (
            columns := as_count(width)
        ):
            leading, image = entry.get("leading", []), entry.get("image")
            if not isinstance(leading, list) or not all(isinstance(t, str) for t in leading):
                raise damage("has leading tokens that are not a list of texts")
            if image is not None and not _is_file_name(image):
                raise damage("names a picture that is no file of the run's folder")
            require_length(len(leading) + rows * columns)
            patches = (f"{row},{column}" for row in range(rows) for column in range(columns))
            grid = PatchGrid(rows, columns, len(leading), image)
            return AttentionAxis(name, tuple(map(Token, (*leading, *patches))), grid)
    raise damage("is neither a list of tokens nor a grid of patches")


def _is_file_name(name: Any) -> bool:
    is_plain = isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()
    return is_plain and "/" not in name and not leads_outside(name)
