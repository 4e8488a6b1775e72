"""A run's texts, with the choice of their colouring and the box that searches them."""

from collections.abc import Callable

from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QVBoxLayout, QWidget

from runglass.backend.core.progress import Progress
from runglass.models.reader import Reader
from runglass.models.runs.model import RunModel
from runglass.models.runs.pictures import PICTURE_FIELDS, AttentionPicture
from runglass.models.runs.selection import RunSelection
from runglass.models.runs.sets import OWN_AXIS
from runglass.models.runs.tints import TOKEN_FIELDS, Tints, attention_tints, field_tints
from runglass.models.runs.turns import has_template
from runglass.views.common.controls import check, check_quietly, choice, link, offer, show_quietly
from runglass.views.common.layouts import column, row
from runglass.views.runs.finder import TextFinder
from runglass.views.runs.text import TokenText
from runglass.views.runs.view import RunView

_BY_ATTENTION = "Attention"
_FIELDS = {field.title: field for field in TOKEN_FIELDS}
_TOKENIZER_LINK = (
    "Choose tokenizer…",
    "This run does not store its prompt's tokens. Pick the model's tokenizer.json.",
)
_TOKENS_LINK = "Choose tokens…", "Pick a JSON list of the tokens, or a text file with one a line."


class TextPanel(RunView):
    """The run's own text, below an encoder's. Its holder hands it the attention's picture."""

    def __init__(
        self, model: RunModel, choose_tokenizer: Callable[[], None], scale: float = 1
    ) -> None:
        super().__init__(model)
        self.text = TokenText(model, scale)
        #: By axis.
        self.texts = {OWN_AXIS: self.text}
        self.finder = TextFinder(model)
        self._scale = scale
        self._picture: AttentionPicture | None = None
        self._reader = Reader(self)
        self._choice = choice("Colour the text by", (), lambda name: model.select(tint=name))
        words, tip = _TOKENS_LINK if model.run.bare else _TOKENIZER_LINK
        self._tokenizer = link(words, choose_tokenizer, tip)
        tip = "Leave the tokens of the chat's template out of the text"
        self._fold = check("Fold the template", lambda on: model.select(fold_template=on), tip=tip)
        self._stack = QVBoxLayout(texts := QWidget())
        self._stack.setContentsMargins(0, 0, 0, 0)
        self._stack.setSpacing(0)
        self._stack.addWidget(self.text)
        spare = QWidget()
        controls = self._choice, self.finder, self._fold, self._tokenizer, spare
        row(texts, column(*controls, grow=spare, margin=4), grow=texts, into=self)
        self.setAutoFillBackground(True)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.finder.found.connect(self._underline)
        self._arrange()

    def wanted_height(self) -> int:
        shown = (text for text in self.texts.values() if not text.isHidden())
        return max(self.sizeHint().height(), sum(text.sizeHint().height() for text in shown))

    def show_picture(self, picture: AttentionPicture | None) -> None:
        self._picture = picture
        if self._coloring() == _BY_ATTENTION:
            self._color()

    def follow(self, before: RunSelection | None) -> None:
        selection = self.model.selection
        if before is None:
            self._arrange()
        if before is None or selection.fold_template != before.fold_template:
            check_quietly(self._fold, selection.fold_template)
            self.finder.search_again()
        if before is None or selection.tint != before.tint:
            show_quietly(self._choice, self._coloring())
            self._color()
        # A new picture is on its way otherwise.
        elif self._coloring() == _BY_ATTENTION and not selection.differs(before, *PICTURE_FIELDS):
            self._color()

    def _arrange(self) -> None:
        """Show the texts and the controls that the run has."""
        contents, axes = self.model.contents, self.model.texts
        for axis in (axis for axis in axes if axis not in self.texts):
            self.texts[axis] = TokenText(self.model, self._scale, axis)
            self._stack.insertWidget(self._stack.count() - 1, self.texts[axis])
        for axis, text in self.texts.items():
            text.setVisible(axis in axes)
            if len(axes) > 1:
                text.heading = _heading(axis, is_output=bool(contents.generated))
        offer(self._choice, [_BY_ATTENTION, *_FIELDS] if self.model.sets else list(_FIELDS))
        is_unlabelled = self.model.run.bare and not contents.prompt_tokens
        self._tokenizer.setVisible(contents.lacks_prompt_tokens or is_unlabelled)
        self._fold.setVisible(has_template(contents))

    def _underline(self) -> None:
        for axis, text in self.texts.items():
            matches = (positions for where, positions in self.finder.matches if where == axis)
            text.found = set().union(*matches)
            text.viewport().update()

    def _coloring(self) -> str:
        contents, chosen = self.model.contents, self.model.selection.tint
        if chosen in _FIELDS:
            return chosen
        # Without its tokens the prompt would turn into numbers, so that takes the user's word.
        if self.model.sets and (chosen == _BY_ATTENTION or not contents.lacks_prompt_tokens):
            return _BY_ATTENTION
        return TOKEN_FIELDS[0].title

    def _color(self) -> None:
        texts, selection, picture = self.model.texts, self.model.selection, self._picture
        field = _FIELDS.get(self._coloring())

        def tints_of(axis: str) -> Tints:
            if field:
                return field_tints(texts[axis], field)
            if picture and picture.selection.attention_set == selection.attention_set:
                return attention_tints(picture, selection, axis)
            return Tints("" if picture else "No attention to show")

        def tints(progress: Progress) -> dict[str, Tints]:
            return {axis: tints_of(axis) for axis in texts}

        def show(found: dict[str, Tints]) -> None:
            for axis in found.keys() & self.texts.keys():
                self.texts[axis].show_tints(found[axis], plain_prompt=bool(field))

        self._reader.request(tints, show)


def _heading(axis: str, *, is_output: bool) -> str:
    if is_output:
        return "Output" if axis == OWN_AXIS else "Input"
    return "Queries" if axis == OWN_AXIS else axis.replace("_", " ").capitalize()
