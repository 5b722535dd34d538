"""Damage FST files, and run every operation on those that still load: `fuzz.py FOLDER TRIALS`.

Run with NUMBA_BOUNDSCHECK=1. Any error but a LatticeworkError ends it. Prints how many loaded and did not.
"""

import functools
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from fst_helpers import random_fst

from latticework import LatticeworkError, fst

NAMES = fst.SymbolTable(["<eps>", "a", "b"])
WORDS = np.concatenate(
    [np.array([0, 1, 2, 7, -1, 2**31 - 1], "i4"), np.array([3e38, -3e38, np.inf, -2, 1e20], "f4").view("i4")]
)
OPERATIONS = [
    functools.partial(fst.determinize, max_states=200),
    functools.partial(fst.determinize, max_states=200, semiring="log"),
    functools.partial(fst.determinize, max_states=200, keep_best=True),
    functools.partial(fst.remove_epsilons, semiring="log"),
    functools.partial(fst.shortest_distance, semiring="probability"),
    functools.partial(fst.shortest_path, n=5),
    lambda a: fst.compose(a, fst.invert(a)),
    lambda a: fst.closure(fst.concatenate(fst.reverse(a), a)),
    lambda a: fst.Fst.from_text(a.to_text()).to_dot(),
    fst.minimize,
    fst.push,
    fst.sort_states,
]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 3)):
        place = rng.integers(len(data) + 1)
        match rng.integers(6):
            case 0:
                data[place : place + 1] = rng.bytes(1)
            case 1:
                data[place : place + rng.integers(20)] = data[: rng.integers(8)]
            case _:  # a whole field: those of states and arcs are aligned with the end of the file
                place += (len(data) - place) % 4
                data[place : place + 4] = rng.choice(WORDS).tobytes()
    return data


def main(folder, trials):
    warnings.simplefilter("error")
    path, loaded = Path(folder) / "damaged.fst", 0
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        whole = replace(random_fst(seed, cyclic=seed % 5 > 0), input_symbols=NAMES if seed % 4 == 0 else None)
        whole.save(path, ["vector", "const", "text"][seed % 3])
        path.write_bytes(damage(path.read_bytes(), rng))
        try:
            damaged = fst.Fst.load(path)
        except LatticeworkError:
            continue
        loaded += 1
        for operation in OPERATIONS:
            with suppress(LatticeworkError):
                operation(damaged)
    print(loaded, trials - loaded)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
