"""Write an array of a store or a run, a tensor, or a trace's variable as a .npy file."""

import argparse

from runglass.app.attention_options import add_attention_options, asked_source
from runglass.app.terminal import add_output, report, say
from runglass.backend.core.errors import UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.cf import coding_of, decoded
from runglass.backend.data.indexing import Subscript, parse_selection
from runglass.backend.data.node import item_path
from runglass.backend.data.node_source import NodeSource
from runglass.backend.data.source import Source
from runglass.backend.data.whole_array import extract_array
from runglass.backend.files import Location
from runglass.backend.formats.registry import open_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Location.of, metavar="PATH")
    parser.add_argument("item", nargs="?", metavar="ITEM", help="its path or name inside PATH")
    add_output(parser, "FILE.npy")
    parser.add_argument(
        "--slice", type=_selection, default=(), help="such as 0:10,3 or --slice=-5:"
    )
    parser.add_argument(
        "--decode",
        action="store_true",
        help="apply scale_factor, add_offset, missing values and time units, as xarray does",
    )
    add_attention_options(parser)


def run(options: argparse.Namespace, progress: Progress) -> int:
    locations, kind = asked_source(options.path, options)
    with open_source(*locations, kind=kind) as source:
        if options.decode:
            _extract_decoded(source, options, progress)
        else:
            source.extract(
                options.item, options.slice, options.output, progress, overwrite=options.overwrite
            )
    report(source.problems)
    say(str(options.output))
    return 0


def _extract_decoded(source: Source, options: argparse.Namespace, progress: Progress) -> None:
    if not isinstance(source, NodeSource):
        cause = f"--decode is for stores and array files, and this is of kind {source.kind}"
        raise UnsupportedError(source.location, cause)
    stored = source.require_array(item_path(options.item))
    if note := coding_of(stored).note:
        source.problems.add(stored.location, note)
    extract_array(
        decoded(stored),
        options.slice,
        options.output,
        progress,
        overwrite=options.overwrite,
        sources=source.protected_from(options.output),
    )


def _selection(text: str) -> Subscript:
    try:
        return parse_selection(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a slice such as 0:10,3") from None
