"""The dialog that plans and starts a merge."""
