"""The graphs of HMM models with n-gram models, kept so that each is compiled once."""

import logging
from pathlib import Path

from latticework._runtime.cache import cached
from latticework._runtime.digests import digest_values
from latticework.graph.decoding import DecodingGraph
from latticework.graph.hmm import HmmSystem, compile_hmm_graph
from latticework.graph.sources import read_grammar
from latticework.lm.ngram import NGramLM

_RECIPE = 2  # rises whenever the same inputs would give another graph

_last: dict[str, DecodingGraph] = {}  # so that a loop over `transcribe(path)` fetches it once


def cached_graph(system: HmmSystem, lm: NGramLM) -> DecodingGraph:
    """A graph holds its model's words. So it is stored only if they come from an ARPA file, and goes with it.

    One from a plain text, which people delete and expect to be gone, stays in memory.
    """

    def build() -> DecodingGraph:
        grammar = read_grammar(lm)
        logging.getLogger("latticework").info(
            "Compiling the decoding graph." + " Later runs skip this." * (lm.source is not None)
        )
        return compile_hmm_graph(system, grammar.fst, lm, None, lambda stage: None)

    if not system.fingerprint:  # a model that was never saved has none
        return build()
    key = digest_values(system.fingerprint, lm.fingerprint, _RECIPE)
    if (graph := _last.get(key)) is None:
        _last.clear()
        graph = _last[key] = cached("graphs", key, build, _save, _load, lm.source) if lm.source else build()
    return graph


def _save(graph: DecodingGraph, entry: Path) -> None:
    graph.save(entry / "graph")


def _load(entry: Path) -> DecodingGraph:
    return DecodingGraph.load(entry / "graph")
