"""The text with the choice of its colouring."""

from collections.abc import Callable

from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QWidget

from runglass.models.reader import Reader
from runglass.models.runs.model import RunModel
from runglass.models.runs.pictures import PICTURE_FIELDS, AttentionPicture
from runglass.models.runs.selection import Selection
from runglass.models.runs.tints import TOKEN_FIELDS, Tints, attention_tints, field_tints
from runglass.views.common.controls import choice, link, set_options
from runglass.views.common.layouts import column, row
from runglass.views.runs.text import TokenText
from runglass.views.runs.view import RunView

_BY_ATTENTION = "Attention"
_FIELDS = {field.title: field for field in TOKEN_FIELDS}


class TextPanel(RunView):
    """Its holder hands it the picture whose attention may colour the text."""

    def __init__(
        self, model: RunModel, choose_tokenizer: Callable[[], None], scale: float = 1
    ) -> None:
        super().__init__(model)
        self.text = TokenText(model, scale)
        self._picture: AttentionPicture | None = None
        self._reader = Reader(self)
        self._choice = choice("Colour the text by", (), lambda name: model.select(tint=name))
        tip = "This run does not store its prompt's tokens. Pick the model's tokenizer.json."
        self._tokenizer = link("Choose tokenizer…", choose_tokenizer, tip)
        spare = QWidget()
        side = column(self._choice, self._tokenizer, spare, grow=spare, margin=4)
        row(self.text, side, grow=self.text, into=self)
        self.setAutoFillBackground(True)
        self.setBackgroundRole(QPalette.ColorRole.Base)

    def show_picture(self, picture: AttentionPicture | None) -> None:
        self._picture = picture
        if self._coloring() == _BY_ATTENTION:
            self._color()

    def follow(self, before: Selection | None) -> None:
        contents, selection = self.model.contents, self.model.selection
        if before is None or selection.tint != before.tint:
            options = [*[_BY_ATTENTION] * bool(contents.attention), *_FIELDS]
            set_options(self._choice, options, self._coloring())
            self._tokenizer.setVisible(contents.lacks_prompt_tokens)
            self._color()
        # A new picture is on its way otherwise.
        elif self._coloring() == _BY_ATTENTION and not selection.differs(before, *PICTURE_FIELDS):
            self._color()

    def _coloring(self) -> str:
        contents, chosen = self.model.contents, self.model.selection.tint
        if chosen in _FIELDS:
            return chosen
        # Without its tokens the prompt would turn into numbers, so that takes the user's word.
        if contents.attention and (chosen == _BY_ATTENTION or not contents.lacks_prompt_tokens):
            return _BY_ATTENTION
        return TOKEN_FIELDS[0].title

    def _color(self) -> None:
        contents, selection, picture = self.model.contents, self.model.selection, self._picture
        field = _FIELDS.get(self._coloring())

        def tints() -> Tints:
            if field:
                return field_tints(contents, field)
            return (
                attention_tints(contents, picture, selection)
                if picture
                else Tints("No attention to show")
            )

        self._reader.request(
            lambda _: tints(), lambda found: self.text.show_tints(found, plain_prompt=bool(field))
        )
