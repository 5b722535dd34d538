"""Training acoustic models on a corpus."""
