"""Acoustic models: audio in, emissions out."""

from typing import Literal

Precision = Literal["auto", "float32"]
