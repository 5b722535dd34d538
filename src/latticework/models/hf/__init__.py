"""Models that run as transformers makes them, on torch."""
