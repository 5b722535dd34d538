"""Weighted finite-state transducers. Operations are pure functions that ask nothing of their inputs."""

from latticework.fst.best_paths import Path, paths, shortest_path
from latticework.fst.composition import compose
from latticework.fst.core import Fst
from latticework.fst.determinization import DeterminizationError, determinize
from latticework.fst.distance import shortest_distance, total_weight
from latticework.fst.epsilons import remove_epsilons
from latticework.fst.labels import invert, project, relabel
from latticework.fst.minimization import minimize
from latticework.fst.pushing import push, push_labels
from latticework.fst.rational import closure, concatenate, reverse, union
from latticework.fst.relaxation import DivergenceError
from latticework.fst.semiring import Semiring
from latticework.fst.structure import connect, is_acyclic, is_deterministic, sort_arcs, sort_states
from latticework.fst.symbols import SymbolTable

__all__ = [
    "DeterminizationError",
    "DivergenceError",
    "Fst",
    "Path",
    "Semiring",
    "SymbolTable",
    "closure",
    "compose",
    "concatenate",
    "connect",
    "determinize",
    "invert",
    "is_acyclic",
    "is_deterministic",
    "minimize",
    "paths",
    "project",
    "push",
    "push_labels",
    "relabel",
    "remove_epsilons",
    "reverse",
    "shortest_distance",
    "shortest_path",
    "sort_arcs",
    "sort_states",
    "total_weight",
    "union",
]
