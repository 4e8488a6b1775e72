"""The fields of a question about a token, each above the tokens that the model makes of it."""

import html
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

from runglass.backend.core.units import format_count
from runglass.backend.explain.request import CaseTokens, ExplainRequest, PromptCase
from runglass.backend.runs.spelling import token_labels
from runglass.models.explain.figures import sentence
from runglass.models.items import shortened
from runglass.views.common.controls import label, suggest
from runglass.views.common.layouts import column
from runglass.views.common.theme import appearance
from runglass.views.recording.fields import (
    SMALL_DECODERS,
    ModelField,
    PathField,
    text_box,
    text_line,
    titled_rows,
)

_TOKENS_SHOWN = 40
_SET_FIELDS = (
    "JSON Lines or CSV, with the fields prompt and answer, and optionally foil and contrast. "
    "The result has their means with standard errors, and an explanation for each."
)


class TokenChips(QLabel):
    """A field's tokens, each on a tint of its own, and what is wrong with them."""

    def __init__(self, name: str) -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.setAccessibleName(f"Tokens of the {name}")
        self.setMinimumWidth(100)
        self.show_tokens(())

    def show_tokens(
        self, texts: Sequence[str], remark: str = "", role: str = "bad", others: Sequence[str] = ()
    ) -> None:
        """Those that differ from `others` are bold. Of a long text, the end shows."""
        theme, labels = appearance().theme, token_labels(texts)
        chips = []
        for text, shown, other in list(zip_longest(texts, labels, others))[: len(texts)]:
            weight = "bold" if others and text != other else "normal"
            style = f"background: {theme.selection}; font-weight: {weight}; white-space: pre"
            chips.append(f'<span style="{style}">&#8202;{html.escape(shown)}&#8202;</span>')
        if len(chips) > _TOKENS_SHOWN:
            chips = ["…", *chips[-_TOKENS_SHOWN:]]
        count = format_count(len(texts), "token") if texts else ""
        words = shortened(remark or count, 200)
        color = theme.color(role if remark else "muted").name()
        after = f'&ensp;<span style="color: {color}">{html.escape(words)}</span>'
        self.setText(" ".join([*chips, after]))
        self.setAccessibleDescription(" ".join([*labels[-_TOKENS_SHOWN:], words]).strip())


class ExplainForm(QWidget):
    """The model, one prompt or a file of them, and where the explanation goes."""

    #: The model was chosen, or a field of the prompt or the file's name was edited.
    edited = Signal()

    def __init__(self, request: ExplainRequest) -> None:
        super().__init__()
        self._model = ModelField(SMALL_DECODERS)
        self._model.box.currentTextChanged.connect(self.edited)
        self._fields: dict[str, QLineEdit | QPlainTextEdit] = {
            "prompt": self._text_box("Prompt", "The text before the token, used as it is"),
            "answer": text_line("Answer", "The token to explain, with its space", self.edited.emit),
            "foil": text_line("Foil", "Optional: a token to weigh it against", self.edited.emit),
            "contrast": self._text_box(
                "Contrast",
                "Optional, for patching: a prompt of as many tokens, with another answer",
            ),
        }
        self._chips = {name: TokenChips(name) for name in self._fields}
        kinds = "Prompts (*.jsonl *.csv *.tsv)"
        self._file = PathField("File of prompts", "prompts.jsonl or prompts.csv", kinds)
        self._file.line.textChanged.connect(self.edited)
        self.set_summary = label(wrap=True)
        self._base = PathField("Folder of runs", "The explanation gets a new folder in here")
        self.kinds = QTabWidget(documentMode=True)
        self.kinds.tabBar().setAccessibleName("One prompt or a set")
        self._lay_out()
        self.kinds.currentChanged.connect(self.edited)
        self.fill(request)

    @property
    def model_name(self) -> str:
        return self._model.name

    @property
    def is_set(self) -> bool:
        return self.kinds.currentIndex() == 1

    @property
    def file(self) -> Path | None:
        return self._file.path

    @property
    def base(self) -> Path | None:
        return self._base.path

    def fill(self, request: ExplainRequest) -> None:
        """With the request's first prompt."""
        self._given = request
        self._model.box.setCurrentText(request.model)
        for name, field in self._fields.items():
            show = field.setText if isinstance(field, QLineEdit) else field.setPlainText
            show(getattr(request.cases[0], name) or "")
        self._base.show_path(request.base)
        self._as_shown = self._texts()
        self.kinds.setCurrentIndex(0)
        self.setFocusProxy(self._fields["foil" if request.cases[0].answer else "prompt"])

    def case(self) -> PromptCase:
        # A widget rewrites line ends and loses bytes, so what was not edited stays as given.
        texts, case = self._texts(), self._given.cases[0]
        prompt, answer, foil, contrast = (
            getattr(case, name) or "" if text == self._as_shown[name] else text
            for name, text in texts.items()
        )
        edited = PromptCase(prompt, answer, foil or None, contrast or None)
        has_same_tokens = prompt == case.prompt and self.model_name == self._given.model
        return replace(edited, prompt_ids=case.prompt_ids) if has_same_tokens else edited

    def suggest_foils(self, texts: Sequence[str]) -> None:
        field = self._fields["foil"]
        assert isinstance(field, QLineEdit)
        suggest(field, (text for text in texts if text.isprintable()))

    def show_tokens(self, tokens: CaseTokens | None) -> None:
        """Those of the fields as they are now, or None while they are not known."""
        for name, chips in self._chips.items():
            if tokens is None or not (texts := getattr(tokens, name)):
                chips.show_tokens(())
            elif name in tokens.faults:
                chips.show_tokens(texts, _brief_fault(name, tokens))
            else:
                others = tokens.prompt if name == "contrast" else ()
                chips.show_tokens(texts, _doubt(name, tokens), "warning", others)

    def _texts(self) -> dict[str, str]:
        return {
            name: field.text() if isinstance(field, QLineEdit) else field.toPlainText()
            for name, field in self._fields.items()
        }

    def _text_box(self, name: str, hint: str) -> QPlainTextEdit:
        box = text_box(name, hint, self.edited.emit)
        box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        return box

    def _lay_out(self) -> None:
        fields = {
            name.title(): _above(box, self._chips[name]) for name, box in self._fields.items()
        }
        about = label(_SET_FIELDS, "muted", wrap=True)
        a_set = {"File": self._file, "": about, " ": self.set_summary}
        self.kinds.addTab(_form(fields, top=12), "One prompt")
        self.kinds.addTab(_form(a_set, top=12), "A set")
        model, base = _form({"Model": self._model}, bottom=8), _form({"Save in": self._base}, top=8)
        column(model, self.kinds, base, grow=self.kinds, into=self)


def _above(field: QWidget, chips: TokenChips) -> QWidget:
    """A field above its tokens. Only a text box takes spare room."""
    both = column(field, chips, grow=field if isinstance(field, QPlainTextEdit) else None)
    if layout := both.layout():
        layout.setSpacing(4)
    return both


def _form(rows: dict[str, QWidget], top: int = 0, bottom: int = 0) -> QWidget:
    holder = QWidget()
    titled_rows(holder, rows, widest="Contrast").setContentsMargins(0, top, 0, bottom)
    return holder


def _brief_fault(name: str, tokens: CaseTokens) -> str:
    """The fault, without the tokens that stand beside it anyway."""
    count = format_count(len(getattr(tokens, name)), "token")
    if name == "contrast":
        return f"{count}, but the prompt has {len(tokens.prompt):,}"
    if name != "prompt" and len(getattr(tokens, name)) > 1:
        return f"{count}, but it must be one"
    return sentence(tokens.faults[name])


def _doubt(name: str, tokens: CaseTokens) -> str:
    """A misplaced space makes another token, and so asks another question without any error."""
    before, own = "".join(tokens.prompt[-1:])[-1:], getattr(tokens, name)
    if name == "prompt" and before == " ":
        return "It ends in a space, which most models take as part of the next token"
    joint = before + own[0][:1]
    if name in ("answer", "foil") and joint.isascii() and joint.isalpha() and len(joint) == 2:
        return "With no space in front, it continues the prompt's last word"
    return ""
