"""The Text tab: the text at large, above a table of the tokens."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu

from runglass.models.reader import Reader
from runglass.models.runs.model import RunModel
from runglass.models.runs.pictures import PICTURE_FIELDS, attention_picture
from runglass.models.runs.selection import RunSelection
from runglass.models.runs.tables import first_listed, token_columns
from runglass.views.common.layouts import column, split
from runglass.views.common.table import Table
from runglass.views.runs.menus import add_token_actions
from runglass.views.runs.steps import StepStrip
from runglass.views.runs.text_panel import TextPanel
from runglass.views.runs.view import RunView

_LARGER = 1.3


class RunTextView(RunView):
    """A run's Text tab."""

    def __init__(self, model: RunModel, choose_tokenizer: Callable[[], None]) -> None:
        super().__init__(model)
        self._reader, self._lister = Reader(self), Reader(self)
        self.panel = TextPanel(model, choose_tokenizer, _LARGER)
        self.table = Table("Tokens", "This run has no generated tokens.")
        self.table.horizontalHeader().setStretchLastSection(True)
        self.steps = StepStrip(model, lambda: self._reader.busy)
        body = split((self.panel, 1), (self.table, 1), vertical=True)
        column(body, self.steps, grow=body, into=self)
        self._first = first_listed(model.contents)
        self.table.chosen.connect(lambda item: model.select_tokens([self._first + item]))
        self.table.menu_opening.connect(self._extend_menu)
        # In a run that grows, a token is selected before it has its row.
        self.table.rows.layoutChanged.connect(self._mark_token)

    def follow(self, before: RunSelection | None) -> None:
        contents, selection = self.model.contents, self.model.selection
        attention = self.model.attention
        if before is None:
            self._first = first_listed(contents)
            self.steps.setVisible(self.model.has_several_steps)
            self._lister.request(lambda _: token_columns(contents), self.table.set_columns)
        if attention and (before is None or selection.differs(before, *PICTURE_FIELDS)):
            self._reader.request(
                partial(attention_picture, contents, attention, selection, self.model.names),
                self.panel.show_picture,
                lambda _: self.panel.show_picture(None),
            )
        self._mark_token()
        self.model.finish_opening()

    def _extend_menu(self, menu: QMenu) -> None:
        add_token_actions(menu, self, self.model, self._position())

    def _position(self) -> int:
        """The selected token if the table has it, or else the step's."""
        model = self.model
        last = model.selection.tokens[-1] if model.selection.tokens else -1
        is_in_prompt = self._first <= last < model.contents.prompt_length
        return last if is_in_prompt else model.contents.prompt_length + model.generated

    def _mark_token(self) -> None:
        self.table.select_item(self._position() - self._first)
