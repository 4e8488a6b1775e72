"""The views of a run, and of a folder of runs."""
