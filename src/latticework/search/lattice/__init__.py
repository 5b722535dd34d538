"""Lattices of words, and what can be read from them."""

from latticework.search.lattice.arcs import ARC, Weights
from latticework.search.lattice.core import Lattice
from latticework.search.lattice.oracle import Oracle

__all__ = ["ARC", "Lattice", "Oracle", "Weights"]
