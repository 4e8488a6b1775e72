"""The views of model weights."""
