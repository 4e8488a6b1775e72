"""The `runglass` command: a command's name runs it, and anything else opens the window."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from runglass.app.abbreviations import spelled_out
from runglass.app.attention_options import add_attention_options, asked_source
from runglass.app.display import require_display
from runglass.app.logs import log_unexpected, logging_to_terminal
from runglass.app.quick_start import let_idle_threads_sleep, quicken_imports
from runglass.app.signals import ending_signals
from runglass.app.terminal import CommandParser, complain, prepare_streams, progress_bar
from runglass.backend.core.errors import RunglassError, cause_of

# Each is a module of `runglass.app.commands` with `add_arguments` and `run`, imported when used.
COMMANDS = {
    "info": "say what a path holds",
    "verify": "read everything, and exit 1 on damage",
    "render": "draw the default view to a file",
    "extract": "write an array or a tensor as .npy",
    "bundle": "zip a run or a trace, with checksums",
    "record": "generate text with a Hugging Face model, and store the run",
    "explain": "measure why a model gives a token, and store that as a run",
    "heads": "score a run's attention heads",
    "metrics": "print the table of a folder of training runs, or of one log",
    "records": "print records of a JSONL file or another table",
    "split": "split a JSONL file into chunk files",
    "merge": "merge a sharded store's groups",
    "compress": "compress weights to HCT",
    "decompress": "turn HCT weights into standard safetensors",
    "compare": "measure how far two weight files differ",
    "summary": "print an MCMC trace's diagnostics",
    "install-desktop": "add a launcher and 'Open with' entries on Linux",
}

_log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success and 1 for bad input or failed work. Wrong usage exits with 2."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    prepare_streams()
    let_idle_threads_sleep()
    if arguments[:1] == ["--verbose"] and set(arguments[1:2]) & COMMANDS.keys():
        arguments[:2] = reversed(arguments[:2])
    with logging_to_terminal(verbose="--verbose" in arguments):
        return _run(arguments)


def _run(arguments: list[str]) -> int:
    try:
        if arguments and arguments[0] in COMMANDS:
            return _run_command(arguments[0], arguments[1:])
        return _open_window(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain while flushing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        complain("cancelled")
    except RunglassError as error:
        _log.debug("The command failed", exc_info=True)
        complain(str(error))
    except MemoryError:
        complain("out of memory")
    except OSError as error:
        complain(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error))
    except Exception as error:
        complain(log_unexpected(error))
    return 1


def _run_command(name: str, arguments: list[str]) -> int:
    command = importlib.import_module(f"runglass.app.commands.{name.replace('-', '_')}")
    parser = CommandParser(prog=f"runglass {name}", description=command.__doc__)
    command.add_arguments(parser)
    _add_verbose(parser)
    options = parser.parse_intermixed_args(spelled_out(name, arguments))
    with _interrupted_by_ending_signals(), progress_bar() as progress:
        status: int = command.run(options, progress)
    sys.stdout.flush()
    return status


def _add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="log each step to standard error")


@contextmanager
def _interrupted_by_ending_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP act as Ctrl+C does, so that partial outputs are removed."""

    def interrupt(number: int, frame: object) -> None:
        if number != signal.SIGTERM:
            # The terminal and the shell each send a hang-up. The second must not stop the clean-up.
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    before = {ending: signal.signal(ending, interrupt) for ending in ending_signals()}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


def _open_window(arguments: list[str]) -> int:
    options = _window_parser().parse_intermixed_args(spelled_out("", arguments))
    if options.version:
        from importlib.metadata import version

        print(f"runglass {version('runglass')}")
        return 0
    require_display()
    quicken_imports()
    from runglass.app.launch import run_window

    paths = options.paths
    if options.as_attention or options.tokens:
        paths = [asked_source(path, options)[0] for path in paths]
    return run_window(paths, demo=options.demo, fresh=options.fresh, new_window=options.new_window)


def _window_parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<17}{summary}" for name, summary in COMMANDS.items())
    parser = CommandParser(
        prog="runglass",
        usage="runglass [options] [PATH ...]\n       runglass COMMAND ...",
        description="See what machine-learning and scientific runs leave on disk.",
        epilog=f"commands (each has --help):\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("paths", nargs="*", metavar="PATH", help="what to open in the window")
    parser.add_argument("--demo", action="store_true", help="open the sample run")
    parser.add_argument("--fresh", action="store_true", help="do not bring back what was open")
    parser.add_argument("--new-window", action="store_true", help="do not use a running window")
    add_attention_options(parser)
    _add_verbose(parser)
    parser.add_argument("--version", action="store_true", help="print the version")
    return parser
