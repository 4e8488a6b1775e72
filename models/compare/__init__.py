"""A comparison of two runs, as its views see it."""
