"""What Numba kernels share."""
