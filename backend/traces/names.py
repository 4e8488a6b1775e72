"""What the parts of a trace are called."""

import re

POSTERIOR = "posterior"
STATS = "sample_stats"
#: In front of a group's name, it names that group's warm-up twin.
WARMUP = "warmup_"
GROUPS = (POSTERIOR, STATS, WARMUP + POSTERIOR, WARMUP + STATS)

# The statistics that we interpret: nuts-rs's name first, then ArviZ's and PyMC's.
LOGP = ("logp", "lp", "model_logp")
ENERGY = ("energy",)
DIVERGING = ("diverging",)
DEPTH = ("depth", "tree_depth")
DEPTH_REACHED = ("maxdepth_reached", "reached_max_treedepth")
STEP_SIZE = ("step_size",)
#: Texts for each draw that explain a divergence, where there is no axis of events.
MESSAGE = ("divergence_message", "warning_message")
IN_WARMUP = ("in_warmup", "tune")

#: Where PyMC's `ZarrTrace` keeps how far it has got.
SAMPLING_STATE = "_sampling_state"

_STEP_METHOD = re.compile(r"^sampler_\d+__")
_TRANSFORMED = re.compile(r"(.+)_[^_]+__")


def plain_stat_name(name: str) -> str:
    """A statistic's name without the step method that PyMC puts in front: `sampler_0__energy`."""
    return _STEP_METHOD.sub("", name)


def untransformed_names(name: str) -> list[str]:
    """What a variable such as PyMC's `tau_log__` could be the unconstrained form of."""
    match = _TRANSFORMED.fullmatch(name)
    if not match:
        return []
    # The transform's own name may hold an underscore, as `cholesky_corr` and `log_exp_m1` do.
    parts = match[1].split("_")
    return ["_".join(parts[:count]) for count in range(len(parts), 0, -1)]


def event_counter(event: str) -> str:
    """The statistic that holds each event's draw, counted from 1 at the start of warm-up."""
    return f"{event}_draw"
