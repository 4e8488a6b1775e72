"""Merge a sharded store's many small groups into a few large ones, verifying every element.

Run the same command again to resume.
"""

import argparse
import contextlib
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runglass.app.terminal import (
    add_json,
    at_least_one,
    print_json,
    print_table,
    require_no_url,
    say,
)
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes
from runglass.backend.files import Location
from runglass.backend.merge import request as defaults
from runglass.backend.merge.launch import open_executor
from runglass.backend.merge.request import MergeRequest, parse_datasets, usable_cores

if TYPE_CHECKING:
    from runglass.backend.merge.plan import Plan, Totals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--src", type=_located, required=True, metavar="STORE", help="a folder, a zip or a URL")
    add("--dst", type=_absolute, required=True, metavar="FOLDER", help="new, empty or to resume")
    add(
        "--group-bytes",
        type=_size,
        default=defaults.GROUP_BYTES,
        metavar="N",
        help="the most p2 bytes on disk in a merged group (default: 32e9)",
    )
    add(
        "--chunks-per-shard",
        type=at_least_one,
        default=defaults.CHUNKS_PER_SHARD,
        metavar="N",
        help="the most chunks in a shard file (default: %(default)s)",
    )
    add(
        "--workers",
        type=at_least_one,
        default=usable_cores(),
        metavar="N",
        help="local processes (default: one a core)",
    )
    add("--datasets", type=parse_datasets, default=(), metavar="A,B", help="merge only these")
    add("--scheduler", default="", metavar="ADDRESS", help="run on this Dask cluster")
    add("--dry-run", action="store_true", help="print the plan, and write nothing")
    add(
        "--overwrite",
        action="store_true",
        help="replace an earlier merge's groups even if they were edited, were merged with "
        "other options, or hold rows that the source no longer has",
    )
    add_json(parser)


def run(options: argparse.Namespace, progress: Progress) -> int:
    request = MergeRequest(
        options.src,
        options.dst,
        group_bytes=options.group_bytes,
        chunks_per_shard=options.chunks_per_shard,
        datasets=options.datasets,
        overwrite=options.overwrite,
        workers=options.workers,
        scheduler=options.scheduler,
    )

    def show(plan: "Plan") -> None:
        # A batch job's log gets the plan now, and a reader that has left does not stop the merge.
        with contextlib.suppress(BrokenPipeError):
            (_print_json if options.json else _print_plan)(plan)
            sys.stdout.flush()

    with open_executor(request, progress) as executor:
        from runglass.backend.merge.job import merge  # only now, since it loads numpy

        plan = merge(request, executor, progress, show, dry_run=options.dry_run)
    if options.json:
        return 0
    if options.dry_run:
        say("dry run: nothing was written")
    else:
        _print_result(plan)
    return 0


def _located(text: str) -> Location:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Location.of(text)


def _absolute(text: str) -> Path:
    require_no_url(text)
    return _located(text).local_path


def _size(text: str) -> float:
    try:
        size = float(text)
    except ValueError:
        size = math.nan
    if not size >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of bytes such as 32e9")
    return size


def _print_plan(plan: "Plan") -> None:
    print_table(
        ["dataset", "groups", "merged groups", "files", "merged files", "size", "merged size"],
        ([name, *_cells(before, after, plan.laid_out)] for name, before, after in plan.rows()),
    )
    for remark in plan.remarks():
        say(remark)
    for notice in plan.findings.notices:
        say(f"notice: {notice}")


def _print_result(plan: "Plan") -> None:
    """After a long merge the plan has scrolled away, so absent chunks are named again."""
    say(f"{plan.request.destination}: {plan.result()}")
    if warning := plan.absence_warning():
        say(f"{warning} Check them before you delete the source:")
    for notice in plan.survey.absences.notices:
        say(f"  {notice}")


def _cells(before: "Totals", after: "Totals", laid_out: bool) -> list[str]:
    files, size = (f"{after.files:,}", f"~{format_bytes(after.size)}") if laid_out else "--"
    groups = f"{before.groups:,}", f"{after.groups:,}"
    return [*groups, f"{before.files:,}", files, format_bytes(before.size), size]


def _print_json(plan: "Plan") -> None:
    print_json(
        {
            "source": str(plan.request.source),
            "destination": str(plan.request.destination),
            **_change(plan.before, plan.after),
            "datasets": {one.name: _change(one.before, one.after) for one in plan.datasets},
            "groups_kept": plan.groups_kept,
            "needed_bytes": plan.needed_bytes,
            "free_bytes": plan.free_bytes,
            "absent_chunks": {
                array.path: {"absent": array.absent, "chunks": array.chunks}
                for array in plan.survey.absences.arrays
            },
            "notices": list(map(str, plan.findings.notices)),
            "conflicts": list(map(str, plan.findings.conflicts)),
        }
    )


def _change(before: "Totals", after: "Totals") -> dict[str, Any]:
    keys = ("groups", "files", "bytes")
    return {
        "before": dict(zip(keys, before, strict=True)),
        "after": dict(zip(keys, after, strict=True)),
    }
