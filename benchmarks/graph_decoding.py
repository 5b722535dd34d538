"""Graph decoding beside kaldi-decoder, its error rates, and lattice rescoring.

python benchmarks/graph_decoding.py [speed] [lattices] [accuracy] [rescoring] [length] [size]
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, MODELS, NOVELS_ARPA, best_time, emissions, references, report, vocabulary

import latticework as lw
from latticework import fst
from latticework.graph.grammar import ngram_grammar
from latticework.graph.lexicon import erase_disambiguation, lexicon_fst
from latticework.io.lexicon import Lexicon


def load_set(model, subset):
    scores, texts = emissions(model, subset), references(subset)
    return [scores[name].log_probs for name in texts], list(texts.values())


def wer(truths, texts):
    return 100 * lw.count_errors(truths, texts).wer


def usual_tlg(tokens, lm, decoder):
    """T∘L∘G as WeNet and icefall make it, with the weights of our decoder. Token i has the label i + 1."""
    grammar = ngram_grammar(lm)
    units = fst.SymbolTable(["<eps>", *tokens.tokens])
    words = Lexicon({word: " ".join([*word, "|"]) for word in lm.words if tokens.alphabet >= set(word)})
    spelling = lexicon_fst(words, grammar.input_symbols, phones=units, silence="|", silence_probability=0.01)
    lg = erase_disambiguation(fst.minimize(fst.determinize(fst.compose(spelling, grammar)), push=False))
    arcs = lg.arcs.copy()
    arcs["score"] = decoder.lm_weight * arcs["score"] + decoder.word_bonus * (arcs["olabel"] > 0)
    lg = replace(lg, arcs=arcs, finals=decoder.lm_weight * lg.finals, input_symbols=None)
    states = range(len(tokens))
    steps = [(a, b, b + 1, 0 if b in (a, tokens.blank) else b + 1) for a in states for b in states]
    return fst.compose(fst.Fst.from_arcs(steps, states, tokens.blank), lg)


def kaldi_decoding(tlg):
    import kaldi_decoder
    import kaldifst

    with tempfile.TemporaryDirectory() as folder:
        replace(tlg, output_symbols=None).save(Path(folder) / "TLG.fst", "const")
        graph = kaldifst.StdConstFst.read(f"{folder}/TLG.fst")
    search = kaldi_decoder.FasterDecoder(graph, kaldi_decoder.FasterDecoderOptions(beam=16, max_active=7000))

    def decode(log_probs):
        search.decode(kaldi_decoder.DecodableCtc(log_probs))
        labels = kaldifst.get_linear_symbol_sequence(search.get_best_path()[1])[2]
        return " ".join(tlg.output_symbols[label] for label in labels)

    decode.graph = graph  # the decoder does not keep it alive
    return decode


def speed(lm):
    tokens = vocabulary("wav2vec2")
    ours = lw.GraphDecoder(lw.compile_graph(tokens, lm, closed=True), beam=16, max_active=7000)
    peer = kaldi_decoding(usual_tlg(tokens, lm, ours))
    for subset in "clean", "other":
        inputs, truths = load_set("wav2vec2", subset)
        frames = sum(map(len, inputs))
        peer_seconds, peer_texts = best_time(lambda inputs=inputs: list(map(peer, inputs)), 2)
        seconds, found = best_time(lambda inputs=inputs: list(map(ours.decode, inputs)))
        lattice_seconds, _ = best_time(lambda inputs=inputs: list(map(ours.lattice, inputs)))
        ratio, added = peer_seconds / seconds, lattice_seconds / seconds - 1
        our_wer, peer_wer = wer(truths, [each.text for each in found]), wer(truths, peer_texts)
        figure = (
            f"{ratio:.1f}x: {frames / seconds:,.0f} frames/s at WER {our_wer:.2f}, "
            f"kaldi-decoder {frames / peer_seconds:,.0f} at {peer_wer:.2f}"
        )
        report(f"closed graph, {subset}", figure, "3x, no higher WER", ratio >= 3 and our_wer <= peer_wer)
        report(f"a lattice adds, {subset}", f"{added:.0%}", "50%", added <= 0.5)


def lattices(lm):
    """What a lattice costs on the default graph, which spells unknown words."""
    for model in MODELS:
        decoder = lw.GraphDecoder(lw.compile_graph(vocabulary(model), lm))
        for subset in "clean", "other":
            inputs, _ = load_set(model, subset)
            best, whole = (
                best_time(lambda search=search, inputs=inputs: list(map(search, inputs)), 5)[0]
                for search in (decoder.decode, decoder.lattice)
            )
            report(
                f"a lattice adds, {model}, {subset}", f"{whole / best - 1:.0%}", "50%", whole <= 1.5 * best
            )


def accuracy(lm):
    for model in MODELS:
        tokens = vocabulary(model)
        decoder = lw.GraphDecoder(lw.compile_graph(tokens, lm))
        for subset in "clean", "other":
            inputs, truths = load_set(model, subset)
            greedy = wer(truths, [lw.greedy_decode(each, tokens).text for each in inputs])
            ours = wer(truths, [decoder.decode(each).text for each in inputs])
            lattices = list(map(decoder.lattice, inputs))
            least_risk = wer(truths, [each.mbr().text for each in lattices])
            errors, words = np.sum(list(map(lw.Lattice.oracle, lattices, truths)), axis=0)
            figure = f"{ours:.2f} (MBR {least_risk:.2f}, oracle {100 * errors / words:.2f})"
            report(f"WER, {model}, {subset}", figure, f"greedy's {greedy:.2f}", ours <= greedy)


def rescoring(lm):
    known = [word for word in lm.words if word[0] != "<"]
    small = lw.NGramLM.train_on_files(DATA / "novels.txt.gz", order=2, prune=[0, 5], vocabulary=known)
    for model in MODELS:
        first, direct = (lw.GraphDecoder(lw.compile_graph(vocabulary(model), each)) for each in (small, lm))
        for subset in "clean", "other":
            inputs, truths = load_set(model, subset)
            lattices = list(map(first.lattice, inputs))
            before = wer(truths, [each.best().text for each in lattices])
            after = wer(truths, [each.rescore(lm, old=small).best().text for each in lattices])
            goal = wer(truths, [direct.decode(each).text for each in inputs])
            figure = f"{before:.2f} -> {after:.2f}"
            report(f"rescored WER, {model}, {subset}", figure, f"{goal:.2f} + 0.1", after <= goal + 0.1)


def length(lm):
    """One stream of the 41 minutes ten times over, in chunks of a second."""
    stream = lw.GraphDecoder(lw.compile_graph(vocabulary("wav2vec2"), lm)).stream()
    whole = np.concatenate(load_set("wav2vec2", "clean")[0])
    chunks, seconds = np.array_split(whole, len(whole) // 50), []
    for _ in range(10):
        start = time.perf_counter()
        for chunk in chunks:
            stream.advance(chunk)
        seconds.append(time.perf_counter() - start)
    growth = seconds[-1] / seconds[0]
    figure = (
        f"{1e6 * seconds[0] / len(chunks):.0f} us a chunk at first, {growth:.2f} times that after 6 hours"
    )
    report("one long stream", figure, "flat", growth < 1.25)


def size(lm):
    """Compile and search an unpruned 4-gram, whose n-grams are about ten times as many."""
    lw.compile_graph(vocabulary("wav2vec2"), lw.NGramLM.train(["load the kernels"]))
    larger = lw.NGramLM.train_on_files(DATA / "novels.txt.gz", order=4, prune=[0, 0, 0, 1])
    inputs, truths = load_set("wav2vec2", "other")
    for model in lm, larger:
        time.sleep(3)  # a virtual machine takes freed memory back, and neither size should find any ready
        before = resource.getrusage(resource.RUSAGE_SELF)
        seconds, graph = best_time(lambda model=model: lw.compile_graph(vocabulary("wav2vec2"), model), 1)
        after = resource.getrusage(resource.RUSAGE_SELF)
        system, peak = after.ru_stime - before.ru_stime, after.ru_maxrss / 2**20
        decoder = lw.GraphDecoder(graph)
        searching, found = best_time(lambda decoder=decoder: [decoder.decode(each).text for each in inputs])
        print(
            f"{len(model.arcs().score):,} n-grams: {graph} in {seconds:.2f} s, "
            f"of which {system:.2f} s in the system; peak {peak:.1f} GB; "
            f"{sum(map(len, inputs)) / searching:,.0f} frames/s at WER {wer(truths, found):.2f}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, lattices, accuracy, rescoring, length, size)}
    for name in sys.argv[1:] or parts:
        parts[name](lw.NGramLM.load(NOVELS_ARPA))
