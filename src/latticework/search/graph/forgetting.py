"""Dropping the beginning of a search's word arcs, once every path that can still win shares it."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from latticework._kernels.containers import Numbering, pair_keys, split_keys
from latticework.search.graph.label_strings import EMPTY
from latticework.search.graph.word_arcs import NONE, WordArcs
from latticework.search.graph.workspace import Tokens
from latticework.search.lattice import Weights


def drop_tokens(tokens: Tokens, width: float) -> None:
    """Remove the last frame's tokens that are more than `width` behind the best, and the links into them."""
    links, tally = tokens.links.items, tokens.tally[0]
    first, layer = tally["layer"], links[tally["layer"] : tally["end"]]
    is_kept = links["score"][layer["target"]] >= links["score"][tally["best"]] - width
    numbers, kept = first + is_kept.cumsum() - 1, layer[is_kept]
    kept["target"] = numbers[kept["target"] - first]
    layer[: len(kept)] = kept
    tally["end"], tally["best"], tally["stale"] = first + len(kept), numbers[tally["best"] - first], True


def agreed_nodes(words: WordArcs) -> Iterator[tuple[int, int]]:
    """Each node after the first that the best paths to all settled open arcs share, and its frame.

    The latest comes first.
    """
    arcs, best_arcs = words.arcs.items, words.nodes.items["best_arc"]
    origins = words.open_arcs.items["origin"][: words.settled["open_arcs"].item()]
    tips = set(best_arcs[origins].tolist())
    while (arc := max(tips)) != NONE:
        source, target = arcs[arc].item()[:2]
        if len(tips) == 1:
            yield target, words.nodes.items["frame"].item(target)
        tips = tips - {arc} | {best_arcs.item(source)}


def starting_at(words: WordArcs, start: int, weights: Weights) -> WordArcs:
    """Keep what is settled after this agreed node, which becomes node 0."""
    settled = words.settled[0]
    nodes, arcs = words.nodes.items[: settled["nodes"]], words.arcs.items[: settled["arcs"]]
    open_arcs = words.open_arcs.items[: settled["open_arcs"]]
    is_later = nodes["frame"] > nodes["frame"][start]
    is_kept = is_later[arcs["target"]]
    _lead_from(arcs, start, is_kept & ~is_later[arcs["source"]], int(nodes["frame"][start]), weights)

    numbers = is_later.cumsum() * is_later
    for column in arcs["source"], arcs["target"], open_arcs["origin"]:
        column[:] = numbers[column]
    nodes["best_arc"] = is_kept.cumsum()[nodes["best_arc"]] - 1
    nodes[0] = nodes["frame"][start], NONE
    settled["nodes"], settled["arcs"] = 1 + is_later.sum(), is_kept.sum()
    nodes[1 : settled["nodes"]], arcs[: settled["arcs"]] = nodes[is_later], arcs[is_kept]
    strings = arcs["labels"][: settled["arcs"]], open_arcs["labels"], open_arcs["unlabelled"]
    return words._replace(strings=_renumbered(words.strings.keys.items, strings).workspace)


def _lead_from(arcs: np.ndarray, start: int, crosses: np.ndarray, frame: int, weights: Weights) -> None:
    """Give the arcs that cross the node's frame the scores of the paths into them, less those into the node.

    So rivals that pass the node by keep their posteriors. They lose a word that lies mostly before it.
    """
    scale, weight, bonus = weights
    scores = scale * arcs["acoustic"] + weight * arcs["graph"] + bonus * (arcs["labels"] != EMPTY)
    best, summed = defaultdict(lambda: -math.inf, {0: 0.0}), defaultdict(lambda: -math.inf, {0: 0.0})
    rows = arcs[["source", "target", "alignments"]].tolist()
    for (source, target, alignments), score in zip(rows, scores.tolist(), strict=True):
        best[target] = max(best[target], best[source] + score)
        summed[target] = np.logaddexp(summed[target], summed[source] + score + math.log(alignments))
    for index in np.flatnonzero(crosses):
        arc = arcs[index]
        lead = best[arc["source"]] - best[start]
        arc["alignments"] *= math.exp(np.clip(summed[arc["source"]] - summed[start] - lead, -15, 15))
        if arc["labels"] != EMPTY and frame - arc["start"] > arc["end"] - frame:
            arc["labels"], lead = EMPTY, lead + bonus
        arc["acoustic"] += lead / scale
        arc["start"], arc["end"] = max(arc["start"], frame), max(arc["end"], frame)


def _renumbered(keys: np.ndarray, columns: tuple[np.ndarray, ...]) -> Numbering:
    """A table of only the strings in these columns, which get their new numbers."""
    used = latest = np.unique(np.concatenate([[EMPTY], *columns]))
    while len(latest := np.setdiff1d(split_keys(keys[latest[latest != EMPTY]])[0], used)):
        used = np.union1d(used, latest)
    before, last = split_keys(keys[used[1:]])
    table = Numbering(2 * len(used))
    table.number(np.append(keys[EMPTY], pair_keys(used.searchsorted(before), last)))
    for column in columns:
        column[:] = used.searchsorted(column)
    return table
