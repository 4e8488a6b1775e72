"""The page for Zarr stores."""
