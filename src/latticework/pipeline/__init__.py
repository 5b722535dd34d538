"""Whole jobs: audio in, transcripts out."""

from typing import Literal

Decoding = Literal["ctc", "attention", "rescore", "joint"]

TRANSCRIPTION_MODEL = "nvidia/parakeet-ctc-0.6b"
ALIGNMENT_MODEL = "facebook/wav2vec2-base-960h"  # for its 20 ms frames
