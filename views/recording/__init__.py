"""The dialog that records a run."""
