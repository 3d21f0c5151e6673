"""The router for layers of commuting two-body terms. Its search loads Numba; the rest does not."""
