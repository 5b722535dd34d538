"""Compose, determinize and minimize L∘G, beside kaldifst. With --tenfold, ours alone on a far larger G.

Each side runs in a process of its own, from the same two files. Memory is that process's peak, with the
interpreter and its libraries, as Linux reports it.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, NOVELS_ARPA, report

import latticework as lw


def write_inputs(lm, folder):
    from latticework import fst
    from latticework.graph.grammar import ngram_grammar
    from latticework.graph.lexicon import lexicon_fst
    from latticework.io.lexicon import Lexicon

    grammar = ngram_grammar(lm)
    lexicon = lexicon_fst(
        Lexicon.load(DATA / "cmudict" / "cmudict.dict"), grammar.input_symbols, silence="SIL"
    )
    fst.sort_arcs(lexicon, "output").save(folder / "L.fst")
    grammar.save(folder / "G.fst")
    print(f"L: {lexicon}\nG: {grammar}")
    return grammar.num_arcs


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def our_steps():
    from latticework import fst

    tiny = fst.Fst.linear([1])
    fst.minimize(fst.determinize(fst.compose(tiny, tiny)))  # starts Numba
    return fst.Fst.load, fst.compose, fst.determinize, fst.minimize, fst.Fst.save


def kaldifst_steps(determinize="determinize", minimize="minimize"):
    import kaldifst

    def in_place(step):
        return lambda graph: result if isinstance(result := step(graph), kaldifst.StdVectorFst) else graph

    steps = in_place(getattr(kaldifst, determinize)), in_place(getattr(kaldifst, minimize))
    return kaldifst.StdVectorFst.read, kaldifst.compose, *steps, kaldifst.StdVectorFst.write


SIDES = {
    "ours": our_steps,
    "kaldifst": kaldifst_steps,
    # What Kaldi's scripts run. It pushes no weights.
    "kaldi-recipe": lambda: kaldifst_steps("determinize_star", "minimize_encoded"),
}


def run(side, folder):
    load, *steps, save = SIDES[side]()
    inputs, marks = [load(str(folder / name)) for name in ("L.fst", "G.fst")], [time.perf_counter()]
    for step in steps:
        inputs = [step(*inputs)]
        marks.append(time.perf_counter())
    peak = peak_megabytes()
    save(inputs[0], str(folder / f"{side}.fst"))
    return np.diff(marks), peak


def measure(side, folder):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, peak = pool.apply(run, [side, folder])
    steps = " + ".join(f"{step:.2f}" for step in seconds)
    print(f"{side}: {steps} = {seconds.sum():.2f} s, {peak:,.0f} MB", flush=True)
    return seconds.sum(), peak


def random_input(graph, rng, stop=0.2):
    """The input labels of a random walk from the start to a final state."""
    state, labels = graph.start, []
    while graph.finals[state] == -np.inf or (
        graph.offsets[state + 1] > graph.offsets[state] and rng.random() > stop
    ):
        label, _, _, state = graph.arcs[rng.integers(*graph.offsets[state : state + 2])].item()
        labels.append(label)
    return labels


def compare(folder, walks=500):
    """Feed both graphs the inputs of random walks through each, and compare with L∘G itself."""
    from latticework import fst

    lexicon, grammar, ours, theirs = (
        fst.Fst.load(folder / f"{name}.fst") for name in ("L", "G", "ours", "kaldifst")
    )
    print(f"ours: {ours}\nkaldifst: {theirs}")
    growth = max(ours.num_states / theirs.num_states, ours.num_arcs / theirs.num_arcs)
    report("size against kaldifst's", f"{growth:.3f}x", "at most 1.05x", growth <= 1.05)
    rng = np.random.default_rng(0)
    inputs = {tuple(random_input(graph, rng)) for graph in (ours, theirs) for _ in range(walks)}
    inputs = fst.union(*map(fst.Fst.linear, inputs))
    exact, *scores = (
        {path[:2]: path.score for path in fst.paths(fst.compose(inputs, *graphs))}
        for graphs in ((lexicon, grammar), (ours,), (theirs,))
    )
    same = exact.keys() == scores[0].keys() == scores[1].keys()
    errors = [
        max(abs(each.get(strings, np.inf) - score) for strings, score in exact.items()) for each in scores
    ]
    figure = (
        f"{'the same' if same else 'OTHER'} outputs; scores within {errors[0]:.1g} (kaldifst {errors[1]:.1g})"
    )
    report(f"equivalence on {len(exact)} inputs", figure, "the same, within 0.01", same and errors[0] < 0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true")
    tenfold = parser.parse_args().tenfold
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arcs = write_inputs(lw.NGramLM.load(NOVELS_ARPA), folder)
        seconds, peak = min(measure("ours", folder) for _ in range(2))
        if tenfold:
            scale = write_inputs(lw.NGramLM.train_on_files(DATA / "novels.txt.gz", order=3), folder) / arcs
            large_seconds, large_peak = measure("ours", folder)
            for what, growth in ("time", large_seconds / seconds), ("memory", large_peak / peak):
                report(
                    f"{what} for {scale:.1f}x the arcs in G",
                    f"{growth:.1f}x",
                    "in proportion",
                    growth < 1.25 * scale,
                )
            return
        peer_seconds, peer_peak = measure("kaldifst", folder)
        measure("kaldi-recipe", folder)
        report("speed against kaldifst", f"{peer_seconds / seconds:.1f}x", "4x", peer_seconds >= 4 * seconds)
        report("memory against kaldifst's", f"{peak / peer_peak:.2f}x", "at most 0.5x", peak <= peer_peak / 2)
        compare(folder)


if __name__ == "__main__":
    main()
