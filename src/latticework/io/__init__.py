"""Files: audio, corpora, transcripts and stored arrays."""
