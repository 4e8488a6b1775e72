"""What the parts of a trace are called."""

POSTERIOR = "posterior"
STATS = "sample_stats"
#: In front of a group's name, it names that group's warm-up twin.
WARMUP = "warmup_"
GROUPS = (POSTERIOR, STATS, WARMUP + POSTERIOR, WARMUP + STATS)
METADATA_FILES = ("zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")

# The statistics that we interpret: nuts-rs's name first, then ArviZ's.
LOGP = ("logp", "lp")
ENERGY = ("energy",)
DIVERGING = ("diverging",)
DEPTH = ("depth", "tree_depth")
DEPTH_REACHED = ("maxdepth_reached", "reached_max_treedepth")
STEP_SIZE = ("step_size",)


def event_counter(event: str) -> str:
    """The statistic that holds each event's draw, counted from 1 at the start of warm-up."""
    return f"{event}_draw"
