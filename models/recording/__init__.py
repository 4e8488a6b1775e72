"""A recording, as the window sees it."""
