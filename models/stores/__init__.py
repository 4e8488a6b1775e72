"""What the views of a Zarr store show: its tree, its slices and its calculations."""
