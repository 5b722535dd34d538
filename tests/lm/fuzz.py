"""Load, save and train on damaged copies of ARPA files: python fuzz.py ROUNDS FILE...

Run it with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, or kernels come unchecked from the cache.
"""

import contextlib
import math
import os
import random
import sys
import tempfile
from pathlib import Path

import latticework as lw

SPLINTERS = [
    b"",
    b"\n",
    b" ",
    b"\t",
    b"\\",
    b"-",
    b"-in",
    b"-inf",
    b"e",
    b"e999",
    b".",
    b"9" * 70,
    b"0",
    b"<s>",
]
SPLINTERS += [b"\x01", b"\xff", "词。".encode(), b"\\end\\", b"ngram 4=0\n", b"x" * 300, b"a b c d e f "]


def mutate(rng, data):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        copied = data[rng.randrange(len(data) + 1) :][: rng.randint(1, 30)]
        data = data[:start] + rng.choice([*SPLINTERS, copied]) + data[start + rng.choice([0, 0, 1, 3, 20]) :]
    return data


def main(rounds, *names):
    rng, seeds, loaded = random.Random(0), [Path(name).read_bytes() for name in names], 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LATTICEWORK_CACHE"] = folder
        path = Path(folder, "damaged.arpa")
        for _ in range(int(rounds)):
            path.write_bytes(mutate(rng, rng.choice(seeds)))
            with contextlib.suppress(lw.LatticeworkError):
                units = rng.choice(["words", "characters", "verbatim"])
                trained = lw.NGramLM.train_on_files(path, order=rng.randint(1, 4), units=units)
                assert math.isfinite(trained.score(rng.choices(trained.words, k=20)))
                lm = lw.NGramLM.load(path)
                assert math.isfinite(lm.score(rng.choices(lm.words, k=20)))
                lm.save(path)
                loaded += 1
    assert 0 < loaded < int(rounds)


if __name__ == "__main__":
    main(*sys.argv[1:])
