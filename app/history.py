"""Stepping back and forward through what was looked at."""

from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer

from runglass.app.open_pages import OpenPages
from runglass.views.common.page import Page

#: A place is remembered once it has stayed for this long, so that scrubbing leaves one step.
_LOOK_MS = 400
#: How often to look whether a place that was stepped to has loaded.
_LANDING_MS = 10
_MOST_PLACES = 200


class VisitedPlace(NamedTuple):
    page: Page
    view: str
    selection: dict[str, Any]


class History(QObject):
    """The places that the user has stayed at. Selections have no common signal, so it looks."""

    def __init__(self, pages: OpenPages) -> None:
        super().__init__(pages)
        self._pages = pages
        self._before: list[VisitedPlace] = []
        self._here: VisitedPlace | None = None
        self._after: list[VisitedPlace] = []
        self._last_seen: VisitedPlace | None = None
        pages.changed.connect(self._forget_closed)
        timer = QTimer(self, interval=_LOOK_MS)
        timer.timeout.connect(self._look)
        timer.start()
        self._landing = QTimer(self, interval=_LANDING_MS)
        self._landing.timeout.connect(self._land)

    @property
    def _has_stepped(self) -> bool:
        """A place that was stepped to may come back a little changed, which is no new step."""
        return self._landing.isActive()

    @property
    def can_go_back(self) -> bool:
        has_just_left = self._here and not self._has_stepped and self._here != self._current()
        return bool(self._before or has_just_left)

    @property
    def can_go_forward(self) -> bool:
        return bool(self._after)

    def go_back(self) -> None:
        self._step(self._before, self._after)

    def go_forward(self) -> None:
        self._step(self._after, self._before)

    def _current(self) -> VisitedPlace | None:
        page = self._pages.current
        return VisitedPlace(page, page.current_view, page.selection()) if page else None

    def _look(self) -> None:
        seen, self._last_seen = self._last_seen, self._current()
        if seen and seen == self._last_seen:
            self._arrive(seen)

    def _arrive(self, place: VisitedPlace) -> None:
        if self._here and place != self._here and not self._has_stepped:
            self._before.append(self._here)
            del self._before[:-_MOST_PLACES]
            self._after.clear()
        self._here = place
        self._landing.stop()

    def _step(self, source: list[VisitedPlace], target: list[VisitedPlace]) -> None:
        if place := self._current():
            self._arrive(place)
        if not source:
            return
        if self._here:
            target.append(self._here)
        self._here, self._last_seen = source.pop(), None
        self._landing.start()
        page, view, selection = self._here
        page.restore({"view": view, "selection": selection})
        self._pages.choose(page)

    def _land(self) -> None:
        """Once the page has loaded, any further change is the user's."""
        place = self._current()
        if place is None:
            self._landing.stop()
        elif not place.page.is_loading:
            self._arrive(place)

    def _forget_closed(self) -> None:
        pages = self._pages.pages
        for places in (self._before, self._after):
            places[:] = [place for place in places if place.page in pages]
        if self._here and self._here.page not in pages:
            self._here = None
        self._last_seen = None
