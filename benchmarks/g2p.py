"""G2P on a held-out tenth of CMUdict, without stress, beside Phonetisaurus (`pip install phonetisaurus`).

    python benchmarks/g2p.py [--alone] [--every N]

Both go through their commands, from the lexicon's file to the phones of all held-out words. Ours also
starts Python and reads the lexicon each time, since it looks words up there first.
A word is right if its phones are any of those listed. Times are CPU seconds, with those of child processes.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

from common import DATA

from latticework import G2P, Lexicon

MODULE = sys.executable, "-m"


def run(*command: object, cache: Path) -> tuple[str, float]:
    before = os.times()
    environment = os.environ | {"LATTICEWORK_CACHE": str(cache)}
    done = subprocess.run(
        [*map(str, command)],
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
            _, training = run(
                *MODULE, "latticework", "g2p", "zzyzzogeton", "--lexicon", train, cache=folder / cache
            )
        output, use = run(*MODULE, "latticework", "g2p", test, "--lexicon", train, cache=folder / "cache")
        report("latticework", output, training, use)

        os.environ["LATTICEWORK_CACHE"], loaded = str(folder / "cache"), Lexicon.load(train)
        G2P.train(loaded).pronounce("a")
        start = time.process_time()
        list(map(G2P.train(loaded).pronounce, held_out))
        print(
            f"  of which loading the model and pronouncing: {time.process_time() - start:.1f} s", flush=True
        )
        if not arguments.alone:
            import phonetisaurus

            _, training = run(*MODULE, "phonetisaurus", "train", "--model", model, train, cache=folder)
            os.environ |= phonetisaurus.guess_environment()
            output, use = run("phonetisaurus-g2pfst", f"--model={model}", f"--wordlist={test}", cache=folder)
            report("Phonetisaurus", re.sub(r"\t.*\t", " ", output), training, use)


if __name__ == "__main__":
    main()
