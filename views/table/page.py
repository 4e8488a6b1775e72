"""The page of a table in any format."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from PySide6.QtWidgets import QBoxLayout, QWidget

from runglass.backend.core.units import format_bytes
from runglass.backend.data.table_source import TableSource
from runglass.backend.telemetry.attributes import logged_values, reading_facts
from runglass.backend.telemetry.names import is_identifier
from runglass.backend.telemetry.reader import Telemetry
from runglass.backend.telemetry.tracks import RECORD_NUMBER, format_date
from runglass.models.reader import Reader
from runglass.models.table.feed import TableFeed
from runglass.models.timeline import format_value
from runglass.views.common.host import Host
from runglass.views.common.inspector import Fact
from runglass.views.common.page import Page
from runglass.views.table.findings import LogFindings
from runglass.views.table.parameters import ParameterTable
from runglass.views.table.telemetry_view import TelemetryView

_SINGLE_VALUES = "Single values"
_MOST_SINGLE_VALUES = 60


class TablePage(Page):
    """A table's records below their timeline."""

    source: TableSource

    def __init__(self, source: TableSource, host: Host) -> None:
        super().__init__(source, host)
        self.inspector.show_facts("File", [("Name", source.title)])
        self.inspector.show_facts(_SINGLE_VALUES, [])
        self._parameters: ParameterTable | None = None
        self._attributes: Mapping[str, Any] = {}
        self._attribute_reader = Reader(self)
        self.tabs.setTabBarAutoHide(True)
        self.add_view("Records", self._build)
        self.view: TelemetryView = self.show_view("Records")
        assert self.view.feed
        self.feed = self.view.feed
        self.feed.advanced.connect(self._show_facts)
        self.setFocusProxy(self.view)
        findings = LogFindings(self.feed, self.view.timeline)
        cast(QBoxLayout, self.layout()).insertWidget(1, findings)

    def commands(self) -> Mapping[str, Callable[[], object]]:
        return self.view.commands()

    def selection(self) -> dict[str, Any]:
        return self.view.state()

    def select(self, selection: Mapping[str, Any]) -> None:
        self.view.restore(selection)

    def extra_controls(self) -> list[QWidget]:
        """What a format's own page adds to the table's toolbar."""
        return []

    def _build(self) -> TelemetryView:
        holder = self.tabs.currentWidget()
        return TelemetryView(self.host, self.source, self.inspector, holder, self.extra_controls())

    def _show_facts(self) -> None:
        self.inspector.show_facts("File", [("Name", self.source.title), *facts_of(self.feed)])
        self.inspector.show_facts(_SINGLE_VALUES, single_values(self.feed.telemetry))
        attributes, where = self.source.table.attributes, self.source.label
        if attributes != self._attributes:
            self._attributes = attributes
            self._attribute_reader.request(
                lambda _: logged_values(attributes, where), self._show_parameters
            )

    def _show_parameters(self, values: Mapping[str, Any]) -> None:
        """Most logs have none, and so need no table for them."""
        if values and not self._parameters:
            self._parameters = ParameterTable(self.inspector)
        if self._parameters:
            self._parameters.show_parameters(values)


def facts_of(feed: TableFeed) -> list[Fact]:
    """What the inspector says of a table."""
    records, telemetry = feed.records, feed.telemetry
    count = f"{records.count:,}"
    facts: list[Fact] = [("Records", count if records.complete else f"{count} so far")]
    if records.stored_bytes is not None:
        facts.append(("Size", format_bytes(records.stored_bytes)))
    if records.invalid_lines:
        facts.append(("Invalid lines", records.invalid_lines))
    if telemetry.records:
        facts.append(("X axis", telemetry.clock.field or RECORD_NUMBER))
    if telemetry.clock.is_date and telemetry.lanes:
        facts.append(("Starts", format_date(telemetry.origin)))
    if telemetry.restarts:
        facts.append(("Restarts", len(telemetry.restarts)))
    return [*facts, *reading_facts(feed.source.table.attributes)]


def single_values(telemetry: Telemetry) -> list[Fact]:
    """The fields that have one value in the whole log, and so get no plot."""
    values = list(telemetry.constants.items())
    facts: list[Fact] = [
        (
            name,
            f"{value:.17g}" if is_identifier(name) and value.is_integer() else format_value(value),
        )
        for name, value in values[:_MOST_SINGLE_VALUES]
    ]
    if len(values) > _MOST_SINGLE_VALUES:
        facts.append(("", f"and {len(values) - _MOST_SINGLE_VALUES:,} more, in the table"))
    return facts
