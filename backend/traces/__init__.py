"""MCMC traces: reading, diagnostics, and a writer that any sampler can stream into."""

from runglass.backend.traces.chain_writer import ChainWriter
from runglass.backend.traces.writer import Field, create_trace, finish_trace

__all__ = ["ChainWriter", "Field", "create_trace", "finish_trace"]
