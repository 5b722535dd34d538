"""Acoustic models: audio in, emissions out."""
