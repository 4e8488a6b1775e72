"""Entry points, the command line and the main window."""
