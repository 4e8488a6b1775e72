"""MCMC traces: reading, diagnostics, and a writer that any sampler can stream into."""
