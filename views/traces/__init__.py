"""The views of an MCMC trace."""
