"""What the benchmarks share: the data, cached emissions, timing and reporting."""

import json
import os
import time
from pathlib import Path

import numpy as np
import platformdirs

import latticework as lw
from latticework._runtime.files import atomic_write
from latticework._runtime.threads import core_count, map_ahead
from latticework.io.corpus import read_corpus

DATA = Path(os.environ.get("LATTICEWORK_DATA", Path(__file__).parents[2] / "shared" / "data"))
MODELS = {"wav2vec2": "facebook/wav2vec2-base-960h", "parakeet": "nvidia/parakeet-ctc-0.6b"}
NOVELS_ARPA = DATA / "novels.3gram.arpa.gz"
CACHE = Path(os.environ.get("LATTICEWORK_CACHE") or platformdirs.user_cache_dir("latticework"), "benchmarks")
STORED = ("log_probs", "loudness", "samples", "stride", "sample_rate")


def references(subset):
    """{id: text} for a folder of `librispeech`, in the order of the ids."""
    lists = sorted((DATA / "librispeech" / subset).rglob("*.trans.txt"))
    return dict(line.split(" ", 1) for path in lists for line in path.read_text().splitlines())


def vocabulary(model):
    """The vocabulary of a model in `MODELS`."""
    path = CACHE / f"{model}.json"
    if not path.exists():
        found = lw.load_model(MODELS[model]).vocabulary
        with atomic_write(path) as file:
            file.write(json.dumps([found.tokens, found.blank]).encode())
    return lw.Vocabulary(*json.loads(path.read_text()))


def emissions(model, subset, precision="auto"):
    """{id: Emissions} of a model in `MODELS` on a folder of `librispeech`. The model runs only once."""
    path = CACHE / f"{model}-{subset}-{precision}.npz"
    corpus = read_corpus(DATA / "librispeech" / subset)
    if not path.exists():
        listen = lw.load_model(MODELS[model], precision=precision).emissions
        made = zip(corpus, map_ahead(listen, (item.audio for item in corpus), core_count()), strict=True)
        arrays = {f"{item.id}/{name}": getattr(each, name) for item, each in made for name in STORED}
        with atomic_write(path) as file:
            np.savez(file, **arrays)
    with np.load(path) as stored:
        arrays = {name: value if value.ndim else int(value) for name, value in stored.items()}
    return {item.id: lw.Emissions(*(arrays[f"{item.id}/{name}"] for name in STORED)) for item in corpus}


def best_time(function, repeats=3):
    """The shortest of several runs, in seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def report(what, figure, target, met):
    print(f"{'ok  ' if met else 'MISS'} {what}: {figure} (target: {target})", flush=True)
