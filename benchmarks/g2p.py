"""G2P on a held-out tenth of CMUdict, without stress, beside Phonetisaurus (`pip install phonetisaurus`).

    python benchmarks/g2p.py [--alone] [--every N]

Both go through their commands, from the lexicon's file to the phones of all held-out words.
A word is right if its phones are any of those listed. Times are CPU seconds, with those of child processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from common import DATA

from latticework import Lexicon


def run(*command: object, cache: Path) -> tuple[str, float]:
    before = os.times()
    environment = os.environ | {"LATTICEWORK_CACHE": str(cache)}
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--alone", action="store_true", help="without Phonetisaurus")
    parser.add_argument("--every", type=int, default=1, help="use every Nth word")
    arguments = parser.parse_args()
    lexicon = Lexicon.load(DATA / "cmudict/cmudict.dict").without_stress()
    words = [word for word in lexicon if word.replace("'", "").isalpha()][:: arguments.every]
    held_out = [word for word in words if zlib.crc32(word.encode()) % 10 == 0]

    def report(name: str, output: str, training: float, use: float) -> None:
        said = {word: tuple(phones) for word, *phones in map(str.split, output.splitlines())}
        wrong = sum(said.get(word) not in [way.phones for way in lexicon[word]] for word in held_out)
        print(f"{name}: {wrong / len(held_out):.2%} of {len(held_out):,} words wrong; ", end="")
        print(f"training {training:.1f} s, use {use:.1f} s", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder, known = Path(name), sorted(set(words) - set(held_out))
        train, test, model = folder / "train.dict", folder / "test.txt", folder / "model.fst"
        train.write_text(
            "".join(f"{word} {' '.join(way.phones)}\n" for word in known for way in lexicon[word])
        )
        test.write_text("\n".join(held_out) + "\n")
        for cache in ("compiling", "compiling", "cache"):
            _, training = run("latticework", "g2p", held_out[0], "--lexicon", train, cache=folder / cache)
        output, use = run("latticework", "g2p", test, "--lexicon", train, cache=folder / "cache")
        report("latticework", output, training, use)
        if not arguments.alone:
            _, training = run("phonetisaurus", "train", "--model", model, train, cache=folder)
            output, use = run("phonetisaurus", "predict", "--model", model, *held_out, cache=folder)
            report("Phonetisaurus", output, training, use)


if __name__ == "__main__":
    main()
