"""Whole jobs: audio in, transcripts out."""
