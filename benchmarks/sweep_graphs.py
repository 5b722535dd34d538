"""Time each public function of FSTs, n-gram models, graphs and search, on tiny and on large inputs.

    python benchmarks/sweep_graphs.py [algebra] [files] [ngrams] [search] [lattices] [graphs] [commands]

Each stands beside the fastest peer that has it, or beside a stated floor. The peers are the packages pynini
(OpenFst), kaldifst, kenlm and ctc-beam-decoder, and `lmplz` on PATH. Our FST operations keep their input, so
a peer that works in place is timed with the copy that it needs to do the same.
"""

import gzip
import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import kaldifst
import numpy as np
import pywrapfst as openfst
from beam_search import peer_decoder, utterances
from common import DATA, MODELS, NOVELS_ARPA, vocabulary
from ctc_beam_decoder import build_ctcdecoder
from ngram import load_uncached, quiet_kenlm
from sweeping import beside_floor, beside_peers, seconds_of, shown

import latticework as lw
from latticework import fst
from latticework.io.lexicon import Lexicon

FST_SIZES = {"8 states": 8, "100,000 states": 100_000}
CHANGES = {n: n + 1 for n in range(1, 9)}
HOUR = 180_000  # frames of wav2vec2


def word_lattice(states, epsilons):
    """A random acceptor like a lattice: five arcs lead from each state to the next few."""
    rng = np.random.default_rng(0)
    sources = np.arange(states - 1).repeat(5)
    targets = np.minimum(sources + rng.integers(1, 4, len(sources)), states - 1)
    labels = rng.integers(1, 1000, len(sources)) * (rng.random(len(sources)) >= epsilons)
    finals = np.where(np.arange(states) == states - 1, 0, -np.inf)
    return fst.Fst.from_arrays(sources, targets, labels, labels, -rng.random(len(sources)), finals)


def for_each_side(graph):
    """The FST as ours, as OpenFst's and as kaldifst's, each fresh from one file."""
    graph.save("side.fst")
    return fst.Fst.load("side.fst"), openfst.Fst.read("side.fst"), kaldifst.StdVectorFst.read("side.fst")


def our_operations(a, b, deterministic, mapping):
    return {
        "compose": lambda: fst.compose(a(), mapping()),
        "determinize": lambda: fst.determinize(b()),
        "minimize": lambda: fst.minimize(deterministic()),
        "remove_epsilons": lambda: fst.remove_epsilons(a()),
        "push": lambda: fst.push(a()),
        "push_labels": lambda: fst.push_labels(a()),
        "connect": lambda: fst.connect(a()),
        "union": lambda: fst.union(a(), b()),
        "concatenate": lambda: fst.concatenate(a(), b()),
        "closure": lambda: fst.closure(a()),
        "reverse": lambda: fst.reverse(a()),
        "invert": lambda: fst.invert(a()),
        "project": lambda: fst.project(a()),
        "relabel": lambda: fst.relabel(a(), CHANGES),
        "sort_arcs": lambda: fst.sort_arcs(a()),
        "sort_states": lambda: fst.sort_states(a()),
        "is_acyclic": lambda: fst.is_acyclic(a()),
        "is_deterministic": lambda: fst.is_deterministic(deterministic()),
        "shortest_distance": lambda: fst.shortest_distance(a()),
        "total_weight": lambda: fst.total_weight(a()),
        "shortest_path": lambda: fst.shortest_path(a()),
        "shortest_path, n=10": lambda: fst.shortest_path(a(), 10),
        "paths, n=10": lambda: fst.paths(a(), 10),
    }


def openfst_operations(a, b, deterministic, mapping):
    return {
        "compose": lambda: openfst.compose(a, mapping),
        "determinize": lambda: openfst.determinize(b),
        "minimize": lambda: deterministic.copy().minimize(),
        "remove_epsilons": lambda: a.copy().rmepsilon(),
        "push": lambda: openfst.push(a, push_weights=True),
        "push_labels": lambda: openfst.push(a, push_labels=True),
        "connect": lambda: a.copy().connect(),
        "union": lambda: a.copy().union(b),
        "concatenate": lambda: a.copy().concat(b),
        "closure": lambda: a.copy().closure(),
        "reverse": lambda: openfst.reverse(a),
        "invert": lambda: a.copy().invert(),
        "project": lambda: a.copy().project("input"),
        "relabel": lambda: a.copy().relabel_pairs([*CHANGES.items()]),
        "sort_arcs": lambda: a.copy().arcsort(),
        "sort_states": lambda: a.copy().topsort(),
        # OpenFst remembers an answer, so these two ask what takes it the same pass.
        "is_acyclic": a.verify,
        "is_deterministic": deterministic.verify,
        "shortest_distance": lambda: openfst.shortestdistance(a),
        "total_weight": lambda: openfst.shortestdistance(a, reverse=True),
        "shortest_path": lambda: openfst.shortestpath(a),
        "shortest_path, n=10": lambda: openfst.shortestpath(a, nshortest=10),
        "paths, n=10": lambda: openfst.shortestpath(a, nshortest=10),
    }


def kaldifst_operations(a, b, deterministic, mapping):
    copy = kaldifst.StdVectorFst
    return {
        "compose": lambda: kaldifst.compose(a, mapping),
        "determinize": lambda: kaldifst.determinize(b),
        "minimize": lambda: kaldifst.minimize(copy(deterministic)),
        "remove_epsilons": lambda: kaldifst.rmepsilon(copy(a)),
        "connect": lambda: kaldifst.connect(copy(a)),
        "reverse": lambda: kaldifst.reverse(a),
        "invert": lambda: kaldifst.invert(copy(a)),
        "sort_arcs": lambda: kaldifst.arcsort(copy(a)),
        "shortest_path": lambda: kaldifst.shortest_path(a),
        "shortest_path, n=10": lambda: kaldifst.shortest_path(a, 10),
    }


def unexamined(graph):
    """Gives the FST as if no operation had seen it. Otherwise it would remember that it is connected."""

    def fresh():
        vars(graph).update(_known_connected=False)
        return graph

    return fresh


def algebra():
    mapping = fst.Fst.from_arcs([(0, 0, n, n + 1) for n in range(1, 1000)], [0])
    for size, states in FST_SIZES.items():
        a, b = word_lattice(states, epsilons=0.1), word_lattice(states, epsilons=0)
        ours, opens, kaldis = zip(*map(for_each_side, (a, b, fst.determinize(b), mapping)), strict=True)
        peers = {"OpenFst": openfst_operations(*opens), "kaldifst": kaldifst_operations(*kaldis)}
        for name, operation in our_operations(*map(unexamined, ours)).items():
            rivals = {peer: operations[name] for peer, operations in peers.items() if name in operations}
            beside_peers(f"{name}, {size}", operation, **rivals)


def files():
    for size, states in FST_SIZES.items():
        a, open_a, kaldi_a = for_each_side(word_lattice(states, epsilons=0.1))
        for kind, peers in ("vector", open_a), ("const", openfst.convert(open_a, "const")):
            beside_peers(
                f"save {kind}, {size}", partial(a.save, "a.fst", kind), OpenFst=partial(peers.write, "b")
            )
            beside_peers(
                f"load {kind}, {size}", partial(fst.Fst.load, "b"), OpenFst=partial(openfst.Fst.read, "b")
            )
        beside_peers(f"to_text, {size}", a.to_text, OpenFst=open_a.print, kaldifst=kaldi_a.to_str)
        text = a.to_text()
        beside_peers(
            f"from_text, {size}", partial(fst.Fst.from_text, text), kaldifst=partial(kaldifst.compile, text)
        )
    cmudict = DATA / "cmudict" / "cmudict.dict"
    beside_floor(
        "Lexicon.load, CMUdict",
        partial(Lexicon.load, cmudict),
        "splitting its lines",
        lambda: [line.split() for line in cmudict.read_text().splitlines()],
    )
    fst.SymbolTable().extended(Lexicon.load(cmudict)).save("words.txt")
    beside_peers(
        "SymbolTable.load, 126,000 words",
        partial(fst.SymbolTable.load, "words.txt"),
        OpenFst=partial(openfst.SymbolTable.read_text, "words.txt"),
    )


def command(*words):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return partial(subprocess.run, list(map(str, words)), check=True, **options)


latticework = partial(command, sys.executable, "-m", "latticework")


def lmplz(text, *options):
    return command("lmplz", "-S", "2G", "-T", ".", "--text", text, "--arpa", "peer.arpa", *options)


def ngrams():
    """A 5-gram of 20 M n-grams."""
    Path("novels.txt").write_bytes(gzip.decompress((DATA / "novels.txt.gz").read_bytes()))
    beside_peers(
        "lm, a 5-gram",
        latticework("lm", "novels.txt", "-o", "large.arpa", "--order", 5, "--prune", "0,0,0,0,1"),
        lmplz=lmplz("novels.txt", "-o", 5, "--prune", 0, 0, 0, 0, 1),
    )
    beside_peers("read it", partial(load_uncached, "large.arpa"), KenLM=partial(quiet_kenlm, "large.arpa"))
    [stored] = Path("cache", "lm").iterdir()
    beside_floor(
        "load it from the cache", partial(lw.NGramLM.load, "large.arpa"), "a read", stored.read_bytes
    )
    lm, peer = lw.NGramLM.load("large.arpa"), quiet_kenlm("large.arpa")
    print(f"     it has {len(lm.arcs().score):,} n-grams")
    inputs, _ = utterances("wav2vec2", "other")
    beside_peers("score 2 words", partial(lm.score, "SHE SAID"), KenLM=partial(peer.score, "SHE SAID"))
    lines = Path("novels.txt").read_text().splitlines()[::10]
    beside_peers(
        f"score {len(lines):,} sentences",
        lambda: sum(map(lm.score, lines)),
        KenLM=lambda: sum(map(peer.score, lines)),
    )
    beside_peers("their perplexity", partial(lm.perplexity, lines), KenLM=lambda: sum(map(peer.score, lines)))
    tokens = vocabulary("wav2vec2")
    decoder, searcher = lw.BeamDecoder(tokens, lm), peer_decoder("wav2vec2", lm, "large.arpa")
    beside_peers(
        "beam search with it",
        lambda: list(map(decoder.decode, inputs)),
        ctc_beam_decoder=lambda: list(map(searcher.decode, inputs)),
    )


def word_pieces(lm, texts, size=5000):
    """A vocabulary of the commonest stretches of letters, and peaked emissions that spell `texts` in it."""
    counts = {}
    for word, weight in zip(lm.words[3:], np.exp(lm.unigrams[3:]).tolist(), strict=True):
        for start, end in itertools.combinations(range(len(word) + 2), 2):
            counts[f"▁{word}"[start:end]] = counts.get(f"▁{word}"[start:end], 0) + weight
    pieces = sorted(counts, key=lambda piece: (len(piece) > 1, -counts[piece]))[: size - 1]
    ids, rng, inputs = {piece: n for n, piece in enumerate(pieces, 1)}, np.random.default_rng(0), []
    for text in texts:
        rest, path = "▁" + text.replace(" ", "▁"), []
        while rest:
            length = max(n for n in range(1, 16) if rest[:n] in ids)
            rest, path = rest[length:], [*path, ids[rest[:length]], 0]
        logits = 2 * rng.standard_normal((len(path), size), np.float32)
        logits[np.arange(len(path)), path] = rng.uniform(10, 20, len(path))
        inputs.append(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    return lw.Vocabulary(["<blank>", *pieces]), inputs


def each(function, inputs):
    return lambda: list(map(function, inputs))


def search():
    lm, letters = lw.NGramLM.load(NOVELS_ARPA), vocabulary("wav2vec2")
    clips, texts = utterances("wav2vec2", "clean")
    whole = np.concatenate(clips)
    pieces, spelled = word_pieces(lm, texts[:100])
    peer = peer_decoder("wav2vec2", lm)
    pieces_peer = build_ctcdecoder(["", *pieces.tokens[1:]], NOVELS_ARPA, unigrams=lm.words[3:])
    cases = {
        "2 seconds": (letters, [whole[:100]], peer),
        "1,200 clips of 2 seconds": (letters, np.split(whole[:120_000], 1200), peer),
        "5,000 tokens": (pieces, spelled, pieces_peer),
        # The peer slows down on long inputs, so it is only run on the short ones.
        "10 hours": (letters, [np.resize(whole, (10 * HOUR, len(letters)))], None),
    }
    graphs = {tokens: lw.GraphDecoder(lw.compile_graph(tokens, lm)) for tokens in (letters, pieces)}
    for case, (tokens, inputs, peer) in cases.items():
        beam, graph = lw.BeamDecoder(tokens, lm), graphs[tokens]
        greedy, argmax = partial(lw.greedy_decode, vocabulary=tokens), partial(np.argmax, axis=1)
        beside_floor(f"greedy, {case}", each(greedy, inputs), "an argmax", each(argmax, inputs))
        for name, decoder in ("beam search", beam), ("graph search", graph):
            ours = each(decoder.decode, inputs)
            if peer:
                beside_peers(f"{name}, {case}", ours, ctc_beam_decoder=each(peer.decode, inputs))
            else:
                beside_floor(f"{name}, {case}", ours, "41 minutes in clips", each(decoder.decode, clips))
            beside_floor(f"  its 10 best, {case}", each(partial(decoder.nbest, n=10), inputs), "one", ours)
    beside_peers(
        "making a BeamDecoder from a cached ARPA file",
        partial(lw.BeamDecoder, letters, NOVELS_ARPA),
        ctc_beam_decoder=partial(peer_decoder, "wav2vec2", lm),
    )


def lattices():
    lm = lw.NGramLM.load(NOVELS_ARPA)
    decoder = lw.GraphDecoder(lw.compile_graph(vocabulary("wav2vec2"), lm))
    clips, texts = utterances("wav2vec2", "other")
    whole = np.concatenate(clips)
    cases = {
        "13 minutes in clips": (clips, texts),
        "an hour in one": ([np.tile(whole, (5, 1))], [" ".join(5 * texts)]),
    }
    for case, (inputs, truths) in cases.items():
        searching = each(decoder.lattice, inputs)
        beside_floor(f"lattice, {case}", searching, "the best path", each(decoder.decode, inputs))
        found, seconds = searching(), seconds_of(searching)
        methods = {
            "best": lambda lattice, _: lattice.prune(np.inf).best(),
            "nbest(10)": lambda lattice, _: lattice.nbest(10),
            "nbest(10, summed)": lambda lattice, _: lattice.nbest(10, summed=True),
            "mbr": lambda lattice, _: lattice.mbr(),
            "oracle": lambda lattice, truth: lattice.oracle(truth),
            "rescore": lambda lattice, _: lattice.rescore(lm, old=lm),
            "to_fst": lambda lattice, _: lattice.to_fst(),
        }
        for name, method in methods.items():
            taken = seconds_of(
                lambda method=method, found=found, truths=truths: list(map(method, found, truths))
            )
            print(f"       {name}: {shown(taken)}; {taken / seconds:.2f} times the search")


def graphs():
    lm = lw.NGramLM.load(NOVELS_ARPA)
    vocabularies = [*map(vocabulary, MODELS), word_pieces(lm, [])[0]]
    grammars = {"2 phrases": ["lights on", "lights off"], "20 sentences": None, "the trigram": lm}
    grammars["20 sentences"] = lw.NGramLM.train(utterances("wav2vec2", "other")[1][:20])
    for tokens, (name, grammar) in itertools.product(vocabularies, grammars.items()):
        seconds = seconds_of(partial(lw.compile_graph, tokens, grammar))
        graph = lw.compile_graph(tokens, grammar)
        graph.save("a.graph")
        opening = seconds_of(partial(lw.GraphDecoder, "a.graph"))
        print(f"     {name}, {len(tokens):,} tokens: {graph} in {shown(seconds)}, opened in {shown(opening)}")


def commands():
    """Whole processes."""
    Path("few.txt").write_text("\n".join(utterances("wav2vec2", "other")[1][:20]))
    runs = {
        "lm, 20 sentences": ("lm", "few.txt", "-o", "few.arpa"),
        "lm --perplexity": ("lm", "few.txt", "--perplexity", "few.arpa"),
        "graph, 20 sentences": ("graph", "--model", MODELS["wav2vec2"], "--lm", "few.arpa", "-o", "a.graph"),
        "graph, the trigram": ("graph", "--model", MODELS["parakeet"], "--lm", NOVELS_ARPA, "-o", "a.graph"),
    }
    for name, words in runs.items():
        print(f"     {name}: {shown(seconds_of(latticework(*words)))}")
    numba = "import numba; numba.njit(lambda: 0)()"
    print(f"     starting Python and Numba: {shown(seconds_of(command(sys.executable, '-c', numba)))}")
    print(f"     lmplz, 20 sentences: {shown(seconds_of(lmplz('few.txt', '-o', 3, '--discount_fallback')))}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (algebra, files, ngrams, search, lattices, graphs, commands)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LATTICEWORK_CACHE"] = "cache"
        for name in sys.argv[1:] or parts:
            parts[name]()
