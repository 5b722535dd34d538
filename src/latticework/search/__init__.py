"""Searches for the best words, given emissions."""
