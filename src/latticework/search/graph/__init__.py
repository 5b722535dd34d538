"""Viterbi search through a decoding graph."""

from latticework.search.graph.decoder import GraphDecoder
from latticework.search.graph.stream import GraphStream

__all__ = ["GraphDecoder", "GraphStream"]
