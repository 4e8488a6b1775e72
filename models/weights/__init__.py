"""The item model and the selection behind the views of model weights."""
