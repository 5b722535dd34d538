"""Training and reading n-gram models, beside KenLM.

    python benchmarks/ngram.py [--scale 10]

Needs the `kenlm` package, and `lmplz` on PATH (built from that package's source, with Boost).
With --scale, it measures only how our time and memory grow with the text.
"""

import argparse
import gzip
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kenlm
from common import DATA, NOVELS_ARPA, best_time, references, report

import latticework as lw

OURS = [sys.executable, "-c", "from latticework.cli import main; main()", "lm"]
# A child's peak memory starts from its parent's, so a small process launches each command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*command):
    """The seconds and the peak megabytes of a whole process."""
    launch = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    seconds, kilobytes = map(float, subprocess.check_output(launch, stderr=subprocess.DEVNULL).split())
    return seconds, kilobytes / 1024


def training(name, our_options, peer_options):
    ours = [*OURS, "novels.txt", "-o", f"{name}.arpa", *our_options]
    peer = ["lmplz", "-o", 3, "-S", "2G", "-T", ".", "--text", "novels.txt", "--arpa", "peer.arpa"]
    rounds = [(run(*ours), run(*peer, *peer_options)) for _ in range(3)]
    (seconds, memory), (peer_seconds, peer_memory) = map(min, zip(*rounds, strict=True))
    ratio = peer_seconds / seconds
    figure = (
        f"{seconds:.2f} s, {memory:.0f} MB; lmplz {peer_seconds:.2f} s, {peer_memory:.0f} MB; {ratio:.1f}x"
    )
    report(f"train a trigram, {name}", figure, "2x", ratio >= 2)


def kenlm_perplexity(path, sentences):
    model = quiet_kenlm(path)
    return 10 ** (-sum(map(model.score, sentences)) / sum(len(text.split()) + 1 for text in sentences))


def quiet_kenlm(path):
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)


def load_uncached(path):
    shutil.rmtree("cache", ignore_errors=True)
    return lw.NGramLM.load(path)


def reading(path, sentences):
    seconds, lm = best_time(lambda: load_uncached(path))
    peer_seconds, peer = best_time(lambda: quiet_kenlm(path))
    name = f"{Path(path).name} ({len(lm.arcs().source) / 1e6:.1f} M n-grams)"
    figure = f"{seconds:.2f} s; KenLM {peer_seconds:.2f} s; {peer_seconds / seconds:.1f}x"
    report(f"read {name}", figure, "1x", seconds <= peer_seconds)
    cached, _ = best_time(lambda: lw.NGramLM.load(path))
    report("  from the cache", f"{cached * 1000:.0f} ms", "50 ms", cached < 0.05)
    gap = max(abs(lm.score(text.split()) / math.log(10) / peer.score(text) - 1) for text in sentences)
    report("  largest relative gap in a sentence's score", f"{gap:.1e}", "rounding", gap < 1e-5)


def beside_kenlm():
    sentences = [*references("clean").values(), *references("other").values()]
    Path("vocabulary.txt").write_text("\n".join(lw.NGramLM.load(NOVELS_ARPA).words[3:]))
    limited = ["--prune", 0, 2, 2, "--limit_vocab_file", "vocabulary.txt"]
    training("limited", ["--prune", "0,2,2", "--vocab", "vocabulary.txt"], limited)
    training("unpruned", [], [])
    ours, theirs = (kenlm_perplexity(path, sentences) for path in ("limited.arpa", NOVELS_ARPA))
    report("perplexity", f"{ours:.4f}; lmplz {theirs:.4f}", "within 0.1%", abs(ours / theirs - 1) < 1e-3)
    run(*OURS, "novels.txt", "-o", "pruned.arpa", "--prune", "0,1,1")
    for path in "pruned.arpa", NOVELS_ARPA:
        reading(path, sentences)


def growth(scale):
    """Each copy of the text is in a cipher of its own, so that distinct words and n-grams grow too."""
    letters, text = bytes(range(ord("A"), ord("Z") + 1)), Path("novels.txt").read_bytes()
    with Path("large.txt").open("wb") as file:
        for shift in range(scale):
            file.write(text.translate(bytes.maketrans(letters, letters[shift:] + letters[:shift])))
    load = [sys.executable, "-c", "import latticework as lw; lw.NGramLM.load('model.arpa')"]
    small, large = (
        (run(*OURS, name, "-o", "model.arpa", "--prune", "0,1,1"), run(*load))
        for name in ("novels.txt", "large.txt")
    )
    for step, before, after in zip(("train", "read"), small, large, strict=True):
        for unit, one, many in zip(("s", "MB"), before, after, strict=True):
            figure = f"{one:.1f} to {many:.1f} {unit}, {many / one:.1f}x"
            report(f"{step} at {scale} times the size", figure, f"{scale}x", many / one < 1.2 * scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, choices=range(2, 27), metavar="2..26")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LATTICEWORK_CACHE"] = "cache"
        Path("novels.txt").write_bytes(gzip.decompress((DATA / "novels.txt.gz").read_bytes()))
        lw.NGramLM.train(["compile the kernels"]).save("model.arpa")
        lw.NGramLM.load("model.arpa").score([])
        growth(scale) if scale else beside_kenlm()
