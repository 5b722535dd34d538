"""Grammars and lexicons as FSTs, and the decoding graphs that they compile to."""
