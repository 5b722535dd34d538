"""Made-up emissions and language models, and decoding by enumeration."""

import itertools
from collections import defaultdict

import numpy as np

import latticework as lw

LETTERS = lw.Vocabulary(["<pad>", "|", "'", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"])


def frames(vocabulary, *spec):
    """A frame for each item: a token, "_" for the blank, or {token: probability}. Other tokens get -30."""
    log_probs = np.full((len(spec), len(vocabulary)), -30.0, np.float32)
    for row, item in zip(log_probs, spec, strict=True):
        for token, probability in (item if isinstance(item, dict) else {item: 1}).items():
            row[vocabulary.blank if token == "_" else vocabulary.tokens.index(token)] = np.log(probability)
    return log_probs


def spoken(*parts, vocabulary=LETTERS):
    """Frames that spell the strings, with a blank after each letter. A dict is one doubtful letter."""
    letters = [
        letter for part in parts for letter in ([part] if isinstance(part, dict) else part.replace(" ", "|"))
    ]
    return frames(vocabulary, *(item for letter in letters for item in (letter, "_")))


def random_log_probs(rng, length, columns, spread=1.5):
    logits = rng.normal(0, spread, (length, columns))
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


def mumbled(rng, text):
    """Emissions for a text, with silences, tokens that last several frames, and rivals to some letters."""
    rows = []
    for letter in text.replace(" ", "|"):
        token = LETTERS.tokens.index(letter)
        for column in [token] * rng.integers(1, 3) + [0] * rng.choice([1, 2, 40], p=[0.6, 0.38, 0.02]):
            rows.append(rng.normal(-16, 1, len(LETTERS)))
            if column and rng.random() < 0.3:
                rows[-1][rng.integers(len(LETTERS))] = rng.normal(-2, 1.5)
            rows[-1][column] = 0
    logits = np.array(rows)
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


def enumerate_texts(log_probs, vocabulary):
    """Each text's log-probability, summed over every path."""
    labelings = defaultdict(float)
    probabilities = np.exp(log_probs.astype(np.float64)).tolist()
    for path in itertools.product(range(len(vocabulary)), repeat=len(log_probs)):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token != vocabulary.blank)
        labelings[tokens] += np.prod([row[token] for row, token in zip(probabilities, path, strict=True)])
    texts = defaultdict(float)
    for tokens, probability in labelings.items():
        texts[vocabulary.text(tokens)] += probability
    return {text: np.log(probability) for text, probability in texts.items() if probability > 0}


def scores_of(decoder, log_probs):
    """Every text that the decoder finds, with its score."""
    return {each.text: each.score for each in decoder.nbest(log_probs, 10_000)}


def write_arpa(path, unigrams, bigrams=None):
    """A model from log10 scores: {word: score} and {"two words": score}."""
    sections = [{"<s>": -99, "</s>": -1, **unigrams}, *([bigrams] if bigrams else [])]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(sections, 1))]
    for n, grams in enumerate(sections, 1):
        lines += ["", f"\\{n}-grams:", *(f"{score}\t{gram}" for gram, score in grams.items())]
    path.write_text("\n".join([*lines, "", "\\end\\", ""]), "utf-8")
    return path
