"""Widgets that draw: a folder for each kind of source, and their shared parts."""
