"""Hotwords: errors on the listed words, errors on all others, and time.

Models other than the default are measured beside ctc-beam-decoder (C++).

python benchmarks/hotwords.py [default]
"""

import sys
from functools import partial

from beam_search import PEER_MODELS, SUBSETS, measure, peer_decoder, utterances, with_default_model
from common import DATA, NOVELS_ARPA, report, vocabulary
from rapidfuzz.distance import Levenshtein

import latticework as lw
from latticework.text import plain_words

SPOKEN = (DATA / "hotwords" / "spoken.txt").read_text().split()
DISTRACTORS = (DATA / "hotwords" / "distractors.txt").read_text().split()
HOTWORDS = SPOKEN + DISTRACTORS[:1000]
TARGETS = {"wav2vec2": 3.3, "parakeet": 3.1}  # on `clean`


def error_rates(texts, found):
    """Percent of the listed words that are missed, and of errors on the others. Insertions count there."""
    listed, errors, counts = set(SPOKEN), [0, 0], [0, 0]
    for text, result in zip(texts, found, strict=True):
        words = plain_words(text)
        for word in words:
            counts[word not in listed] += 1
        for edit in Levenshtein.editops(words, plain_words(result.upper())):
            errors[edit.tag == "insert" or words[edit.src_pos] not in listed] += 1
    return [100 * wrong / count for wrong, count in zip(errors, counts, strict=True)]


def compare(name, plain, biased, inputs, texts):
    """Print what the list changes. Returns the rate of misses with it, and the rise in other errors."""
    (speed, found), (biased_speed, biased_found) = measure(plain, inputs, 1), measure(biased, inputs, 1)
    before, after = error_rates(texts, found), error_rates(texts, biased_found)
    print(
        f"     {name}: listed {before[0]:.2f} -> {after[0]:.2f}, others {before[1]:.2f} -> {after[1]:.2f}, "
        f"{speed / 1e3:,.0f}k -> {biased_speed / 1e3:,.0f}k frames/s"
    )
    return after[0], after[1] - before[1]


def default_model(subset):
    texts, found, _ = with_default_model(subset, listed={"hotwords": HOTWORDS})
    before, after = error_rates(texts, found["greedy"]), error_rates(texts, found["listed"])
    figure = f"listed {before[0]:.2f} -> {after[0]:.2f}, others {before[1]:.2f} -> {after[1]:.2f}"
    if subset == "clean":
        is_met = round(3 * after[0], 6) <= round(before[0], 6) and after[1] <= before[1]
        report("default clean", figure, "a third of the misses, others no worse", is_met)
    else:
        print(f"     default {subset}: {figure}")


def main():
    for subset in SUBSETS:
        default_model(subset)
    if "default" in sys.argv[1:]:
        return
    novels = lw.NGramLM.load(NOVELS_ARPA)
    for model in PEER_MODELS:
        tokens, peer = vocabulary(model), peer_decoder(model, None)
        for subset in SUBSETS:
            inputs, texts = utterances(model, subset)
            compare(
                f"{model} {subset}, peer", peer.decode, partial(peer.decode, hotwords=HOTWORDS), inputs, texts
            )
            for lm in None, novels:
                name = f"{model} {subset}, {'no LM' if lm is None else 'LM'}"
                plain, biased, huge = (
                    lw.BeamDecoder(tokens, lm, hotwords).decode
                    for hotwords in ((), HOTWORDS, SPOKEN + DISTRACTORS)
                )
                plain(inputs[0])  # loads the kernels
                missed, rise = compare(name, plain, biased, inputs, texts)
                if subset == "clean":
                    target = f"{TARGETS[model]}% missed, others +0.1"
                    report(
                        name, f"{missed:.2f}%, {rise:+.2f}", target, missed <= TARGETS[model] and rise <= 0.1
                    )
                cost = measure(plain, inputs, 5)[0] / measure(huge, inputs, 5)[0]
                report(f"{name}, 10,793 hotwords", f"{cost:.2f}x the time of none", "1.5x", cost <= 1.5)


if __name__ == "__main__":
    main()
