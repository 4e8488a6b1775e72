"""Runs: one text generation by a language model, with its attention and telemetry."""
