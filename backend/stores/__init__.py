"""Zarr stores to browse: any hierarchy, and sharded stores of calculations in particular."""
