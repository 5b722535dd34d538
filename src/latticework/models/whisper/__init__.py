"""Whisper, which writes texts of its own and rescores those of other models. It needs no torch."""
