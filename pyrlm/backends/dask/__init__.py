"""The backend for Dask arrays."""
