"""Planning and running a merge off the GUI thread."""
