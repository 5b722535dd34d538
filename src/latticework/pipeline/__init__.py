"""Whole jobs: audio in, transcripts out."""

from typing import Literal

from latticework.models import GRANITE, WAV2VEC2

Decoding = Literal["ctc", "attention", "rescore", "joint"]

TRANSCRIPTION_MODEL = GRANITE.name
ALIGNMENT_MODEL = WAV2VEC2.name  # for its 20 ms frames
