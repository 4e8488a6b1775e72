"""What the views of an MCMC trace share: its state, its summary and the selection."""
