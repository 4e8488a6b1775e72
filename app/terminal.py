"""What the commands share: their usual arguments, their output and the progress bar."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runglass.backend.problems import Problem
from runglass.backend.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_output(
    parser: argparse.ArgumentParser, metavar: str, parse: Callable[[str], Path] = Path
) -> None:
    """`-o` gives `options.output`, and `--overwrite` gives `options.overwrite`."""
    parser.add_argument(
        "-o", "--output", type=parse, required=True, metavar=metavar, help="where to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print strict JSON, null for NaN")


def at_least_zero(text: str) -> int:
    return _whole_number(text, 0)


def at_least_one(text: str) -> int:
    return _whole_number(text, 1)


def _whole_number(text: str, least: int) -> int:
    """Takes `32e9` too."""
    try:
        number = int(text) if text.isdigit() else float(text)
        if number >= least and number == int(number):
            return int(number)
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")


def say(text: str) -> None:
    """Print a line. Text from files must not steer the terminal."""
    _Bar.clear()
    print(_printable(text))


def complain(text: str) -> None:
    _Bar.clear()
    print(f"runglass: {_printable(text)}", file=sys.stderr)


def report(problems: Iterable[Problem]) -> int:
    """Print the problems on stderr. Returns the exit status that they call for."""
    listed = list(problems)
    for problem in listed:
        complain(str(problem))
    return 1 if listed else 0


def print_json(value: Any) -> None:
    from runglass.backend.jsontext import strict_json

    say(strict_json(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is aligned to the left, and the others, being numbers, to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def prepare_streams() -> None:
    """A windowed program on Windows has no streams, and a console may lack some characters."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A `Progress` that draws on stderr, if that is a terminal."""
    try:
        yield Progress(_Bar.update if sys.stderr.isatty() else None)
    finally:
        _Bar.clear()


class _Bar:
    """There is one terminal, so there is one bar."""

    _shown: Any = None

    @classmethod
    def update(cls, progress: Progress) -> None:
        from tqdm import tqdm

        if cls._shown is None or cls._shown.desc != progress.stage or progress.done < cls._shown.n:
            cls.clear()
            unit = progress.unit if progress.unit == "B" else f" {progress.unit}"
            cls._shown = tqdm(
                desc=progress.stage, unit=unit, unit_scale=unit == "B", leave=False, delay=0.3
            )
        cls._shown.total = progress.total
        cls._shown.update(progress.done - cls._shown.n)

    @classmethod
    def clear(cls) -> None:
        if cls._shown is not None:
            cls._shown.close()
            cls._shown = None
