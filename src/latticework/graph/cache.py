"""The graphs of HMM models with n-gram models, kept on disk so that each is compiled once."""

import functools
import logging
from contextlib import suppress
from pathlib import Path

from latticework._runtime.files import cache_dir
from latticework.errors import FileError
from latticework.graph.decoding import DecodingGraph
from latticework.graph.hmm import HmmSystem, compile_hmm_graph
from latticework.graph.sources import read_grammar
from latticework.lm.ngram import NGramLM

_RECIPE = 1  # rises whenever the same inputs would give another graph
_MOST_BYTES = 2 << 30

# The last graph stays mapped, so that a loop over `transcribe(path)` does not check it each time.
_load = functools.lru_cache(maxsize=1)(DecodingGraph.load)


def cached_graph(system: HmmSystem, lm: NGramLM) -> DecodingGraph:
    """The stored graph if there is a sound one. Otherwise compile it, and try to store it."""
    path = cache_dir() / "graphs" / f"{system.fingerprint}-{lm.fingerprint}-{_RECIPE}.graph"
    with suppress(FileError):
        graph = _load(path)
        with suppress(OSError):
            path.touch()
        return graph
    grammar = read_grammar(lm)
    logging.getLogger("latticework").info("Compiling the decoding graph. Later runs skip this.")
    graph = compile_hmm_graph(system, grammar.fst, lm, None, lambda stage: None)
    if system.fingerprint:  # a model that was never saved has none
        with suppress(FileError, OSError):
            graph.save(path)
            _remove_least_used(path.parent)
    return graph


def _remove_least_used(folder: Path) -> None:
    """The newest graph stays, however large it is."""
    newest, *others = sorted(folder.glob("*.graph"), key=lambda path: -path.stat().st_mtime_ns)
    total = newest.stat().st_size
    for path in others:
        total += path.stat().st_size
        if total > _MOST_BYTES:
            path.unlink()
