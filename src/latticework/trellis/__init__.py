"""Exact dynamic programming over frames and states."""
