"""How many draws each chain really has. The arrays have their full shape from the start."""

import numpy as np
from numpy.typing import NDArray

from runglass.backend.errors import DamagedError
from runglass.backend.problems import Problems
from runglass.backend.progress import Progress
from runglass.backend.traces.layout import Phase
from runglass.backend.traces.names import LOGP
from runglass.backend.traces.variable import LATE_CHUNKS, Variable, written_rows

#: How many other arrays are asked where `logp` is absent or corrupt.
_STAND_INS = 8


class LengthCounter:
    """Counts a phase's draws, each time going on from where it stopped."""

    def __init__(self, phase: Phase, problems: Problems) -> None:
        self._phase = phase
        self._problems = problems
        logp = phase.stat(LOGP)
        self._logp = logp if logp and logp.fills_with_nan else None
        arrays = (*phase.variables.values(), *phase.stats.values())
        floats = [v for v in arrays if v.fills_with_nan and v.size and v is not logp]
        self._stand_ins = sorted(floats, key=lambda variable: variable.size)[:_STAND_INS]
        self._lengths = [0] * phase.chains
        #: For each chain, the chunk of `logp` that it stopped at, and that file's stamp.
        self._stopped_at: dict[int, tuple[str, str]] = {}
        self._gaps: dict[int, str] = {}

    def count(self, progress: Progress) -> tuple[int, ...]:
        for chain in range(self._phase.chains):
            if self._logp:
                self._follow_logp(self._logp, chain, progress)
            elif self._stand_ins:
                self._lengths[chain] = self._ask_stand_ins(chain, self._phase.planned, progress)
            else:
                self._lengths[chain] = self._phase.planned
            progress.advance()
        return tuple(self._lengths)

    def _follow_logp(self, logp: Variable, chain: int, progress: Progress) -> None:
        step, tree = logp.array.chunks[1], logp.array.node.tree
        if chain in self._stopped_at:
            key, stamp = self._stopped_at[chain]
            if tree.stamp(key) == stamp:
                return
            del self._stopped_at[chain]
        if gap := self._gaps.pop(chain, None):
            self._problems.forget(gap)
        while self._lengths[chain] < logp.planned:
            progress.check()
            number = self._lengths[chain] // step
            stop = min(logp.planned, (number + 1) * step)
            key = logp.key(chain, number)
            stamp = tree.stamp(key)
            real = self._real_draws(logp, chain, number, stop, progress)
            if real.all():
                self._lengths[chain] = stop
                continue
            end = int(real.argmin())
            self._lengths[chain] = number * step + end
            self._stopped_at[chain] = key, stamp
            # If the file has changed meanwhile, it is only that the sampler is running.
            if (real[end:].any() or self._goes_on(logp, chain)) and tree.stamp(key) == stamp:
                self._note_gap(chain, tree.label(key), "holds NaN" if stamp else "is missing")
            return

    def _real_draws(
        self, logp: Variable, chain: int, number: int, stop: int, progress: Progress
    ) -> NDArray[np.bool]:
        """For each draw of a chunk, whether it was written."""
        draws = np.arange(number * logp.array.chunks[1], stop)
        try:
            rows = logp.rows(chain, number, range(1))
        except DamagedError as error:
            self._problems.record(error)
            is_whole = logp.is_stored(chain, number + 1)
            return draws < (stop if is_whole else self._ask_stand_ins(chain, stop, progress))
        return np.zeros(len(draws), bool) if rows is None else ~np.isnan(rows[:, 0])

    def _goes_on(self, logp: Variable, chain: int) -> bool:
        """Whether there are draws behind the chain's end, beyond what lateness explains."""
        length = self._lengths[chain]
        ahead = [(logp, 1), *((variable, LATE_CHUNKS) for variable in self._stand_ins[:1])]
        return any(self._reach(v, chain, length // v.array.chunks[1] + n) for v, n in ahead)

    def _note_gap(self, chain: int, where: str, fault: str) -> None:
        self._gaps[chain] = where
        end = f"chain {chain} ends at draw {self._lengths[chain]}"
        self._problems.add(where, f"{fault}, so {end} though it went on")

    def _ask_stand_ins(self, chain: int, stop: int, progress: Progress) -> int:
        """A variable may be NaN in a real draw, so the one that gets furthest counts."""
        length = self._lengths[chain]
        for variable in self._stand_ins:
            while length < stop:
                progress.check()
                reach = self._reach(variable, chain, length // variable.array.chunks[1])
                if reach <= length:
                    break
                length = min(stop, reach)
        return length

    def _reach(self, variable: Variable, chain: int, number: int) -> int:
        """How many draws the chain has at least, going by this one chunk."""
        start = number * variable.array.chunks[1]
        if not variable.is_stored(chain, number):
            return 0
        try:
            rows = variable.rows(chain, number, variable.band_of(0))
        except DamagedError:  # it is listed when the variable itself is read
            return start + variable.array.chunks[1] if variable.is_stored(chain, number + 1) else 0
        written = 0 if rows is None else written_rows(rows)
        return start + written if written else 0
