"""Beam search with a language model: speed, errors, long inputs and start-up.

The default model's is measured against its own network, and the others' beside ctc-beam-decoder (C++).

python benchmarks/beam_search.py [default]
"""

import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import jiwer
import numpy as np
from common import DATA, NOVELS_ARPA, best_time, emissions, references, report, vocabulary

import latticework as lw
from latticework._runtime.threads import core_count, map_ahead
from latticework.io.corpus import read_corpus
from latticework.pipeline import TRANSCRIPTION_MODEL
from latticework.search.greedy import GreedyDecoder

SUBSETS, PEER_MODELS = ("clean", "other"), ("wav2vec2", "parakeet")
WER_TARGETS = {"clean": 2.9, "other": 9.8}  # for wav2vec2
FIRST_DECODE = """
import sys, time
import numpy as np, latticework as lw
start = time.perf_counter()
lw.BeamDecoder(lw.Vocabulary("_|'ABCDEFGHIJKLMNOPQRSTUVWXYZ"), sys.argv[1]).decode(np.zeros((50, 29)))
print(time.perf_counter() - start)
"""


def peer_decoder(model, lm, arpa=NOVELS_ARPA):
    """The peer with its default settings. It is told the model's words, which lowers its error rate."""
    from ctc_beam_decoder import build_ctcdecoder

    tokens = vocabulary(model)
    labels = [token if token.startswith("<") else token.upper().replace("|", " ") for token in tokens.tokens]
    labels[tokens.blank] = ""
    if lm is None:
        return build_ctcdecoder(labels)
    return build_ctcdecoder(labels, arpa, unigrams=[word for word in lm.words if word[0] != "<"])


def utterances(model, subset):
    """The arrays of log-probabilities, and their texts."""
    texts, scores = references(subset), emissions(model, subset)
    return [scores[key].log_probs for key in texts], list(texts.values())


def measure(decode, inputs, repeats=3):
    """Frames per second, and the texts. `decode` may return a text or a Hypothesis."""
    seconds, results = best_time(lambda: [decode(each) for each in inputs], repeats)
    return sum(map(len, inputs)) / seconds, [getattr(each, "text", each).upper() for each in results]


def with_default_model(subset, **options):
    """The references, and for greedy decoding and each named dict of `BeamDecoder`'s options, the texts and
    the CPU time over the network's. The scores are too large to keep, so the network runs each time.
    """
    model, corpus = lw.load_model(TRANSCRIPTION_MODEL), read_corpus(DATA / "librispeech" / subset)
    decoders = {name: lw.BeamDecoder(model.vocabulary, **each) for name, each in options.items()}
    decoders["greedy"] = GreedyDecoder(model.vocabulary)
    for decoder in decoders.values():  # loads the kernels
        decoder.decode(model.emissions(corpus[0].audio).log_probs)
    found, seconds, began = {name: [] for name in decoders}, dict.fromkeys(decoders, 0), time.process_time()
    for scores in map_ahead(model.emissions, (item.audio for item in corpus), core_count()):
        for name, decoder in decoders.items():
            start = time.thread_time()
            found[name].append(decoder.decode(scores.log_probs).text)
            seconds[name] += time.thread_time() - start
    network, texts = time.process_time() - began - sum(seconds.values()), references(subset)
    return [texts[item.id] for item in corpus], found, {name: seconds[name] / network for name in decoders}


def default_model(subset, lm):
    texts, found, shares = with_default_model(subset, trigram={"lm": lm})
    before, after = (
        lw.count_errors(texts, found[name], normalize=True).wer for name in ("greedy", "trigram")
    )
    report(f"default {subset}, normalised WER", f"{before:.2%} -> {after:.2%}", "no rise", after <= before)
    share = shares["trigram"]
    report(f"default {subset}, time", f"{share:.2%} of the network's", "3%", share <= 0.03)


def compare(model, subset, lm, tiny_lm, peer):
    tokens, (inputs, texts) = vocabulary(model), utterances(model, subset)
    decoders = {
        "greedy": lambda log_probs: lw.greedy_decode(log_probs, tokens),
        "no LM": lw.BeamDecoder(tokens).decode,
        "20-sentence LM": lw.BeamDecoder(tokens, tiny_lm).decode,
        "ours": lw.BeamDecoder(tokens, lm).decode,
        "peer": peer.decode,
    }
    speed, wer = {}, {}
    for name, decode in decoders.items():
        speed[name], found = measure(decode, inputs)
        wer[name] = 100 * jiwer.wer(texts, found)
        print(f"     {model} {subset}, {name}: {speed[name] / 1e3:,.0f}k frames/s, WER {wer[name]:.2f}")
    ratio = speed["ours"] / speed["peer"]
    report(
        f"{model} {subset}",
        f"{ratio:.1f}x",
        "3x, at no higher WER",
        ratio >= 3 and wer["ours"] <= wer["peer"],
    )
    most = WER_TARGETS[subset] if model == "wav2vec2" else wer["greedy"]
    report(f"{model} {subset}, WER", f"{wer['ours']:.2f}", f"at most {most:.2f}", wer["ours"] <= most)


def one_long_input(model, lm, peer):
    """All 13 minutes of `other` as one array."""
    decoder, (inputs, texts) = lw.BeamDecoder(vocabulary(model), lm), utterances(model, "other")
    joined = [np.concatenate(inputs)]
    (short, apart), (long, together) = measure(decoder.decode, inputs), measure(decoder.decode, joined)
    peer_ratio = measure(peer.decode, joined, 1)[0] / measure(peer.decode, inputs, 1)[0]
    figure = f"{long / short:.2f}x the speed on utterances (peer {peer_ratio:.2f}x)"
    report(f"{model}, 13 minutes", figure, "no slowdown", long > 0.95 * short)
    before, after = 100 * jiwer.wer(texts, apart), 100 * jiwer.wer(" ".join(texts), together[0])
    report(f"{model}, 13 minutes, WER", f"{before:.2f} -> {after:.2f}", "within 0.3", after <= before + 0.3)


def three_hour_stream(lm):
    """`other` 14 times over, in chunks of 10 seconds, with a partial result after each."""
    joined = np.concatenate(utterances("wav2vec2", "other")[0])
    chunks, decoder = np.array_split(joined, len(joined) // 500), lw.BeamDecoder(vocabulary("wav2vec2"), lm)

    def one_round(stream):
        start = time.perf_counter()
        for chunk in chunks:
            stream.advance(chunk)
            stream.partial()
        return 1e3 * (time.perf_counter() - start) / len(chunks)

    stream = decoder.stream()
    times = [one_round(stream) for _ in range(14)]
    tracemalloc.start()
    stream = decoder.stream()
    for chunk in chunks * 14:
        stream.advance(chunk)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"     3-hour stream: {times[0]:.2f} -> {times[-1]:.2f} ms a chunk, {megabytes:.0f} MB")


def start_up():
    with tempfile.TemporaryDirectory() as kernels:
        command, environment = [sys.executable, "-c", FIRST_DECODE, NOVELS_ARPA], {"NUMBA_CACHE_DIR": kernels}
        first, *later = (
            float(
                subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout
            )
            for _ in range(3)
        )
    report("first-ever decode, with compilation", f"{first:.1f} s", "under 20 s", first < 20)
    report("first decode after import", f"{min(later):.2f} s", "under 1 s", min(later) < 1)


def main():
    lm = lw.NGramLM.load(NOVELS_ARPA)
    for subset in SUBSETS:
        default_model(subset, lm)
    if "default" in sys.argv[1:]:
        return
    with gzip.open(DATA / "novels.txt.gz", "rt") as novels:
        tiny_lm = lw.NGramLM.train(itertools.islice(novels, 1000, 1020))
    for model in PEER_MODELS:
        peer = peer_decoder(model, lm)
        for subset in SUBSETS:
            compare(model, subset, lm, tiny_lm, peer)
        one_long_input(model, lm, peer)
    three_hour_stream(lm)
    start_up()


if __name__ == "__main__":
    main()
