"""Whole jobs: audio in, transcripts out."""

TRANSCRIPTION_MODEL = "nvidia/parakeet-ctc-0.6b"
ALIGNMENT_MODEL = "facebook/wav2vec2-base-960h"  # for its 20 ms frames
