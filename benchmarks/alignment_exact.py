"""Exact CTC alignment beside torchaudio and ctc-segmentation: time, added memory and score.

Each aligner runs in a process of its own, so a peer can live in another environment. Linux only.

    python benchmarks/alignment_exact.py [--torchaudio PYTHON] [--ctc-segmentation PYTHON]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def memory(field):
    """VmRSS, or its peak VmHWM, in MB."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def latticework_aligner():
    from latticework import forced_align

    return lambda log_probs, labels: forced_align(log_probs, labels).score


def torchaudio_aligner():
    import torch
    from torchaudio.functional import forced_align

    def align(log_probs, labels):
        _, scores = forced_align(torch.from_numpy(log_probs)[None], torch.from_numpy(labels)[None].int())
        return scores.double().sum().item()

    return align


def ctc_segmentation_aligner():
    import ctc_segmentation as peer

    def align(log_probs, labels):
        config = peer.CtcSegmentationParameters(char_list=list(map(str, range(32))), index_duration=0.02)
        peer.ctc_segmentation(config, log_probs, peer.prepare_token_list(config, [labels])[0])

    return align


ALIGNERS = {
    "latticework": latticework_aligner,
    "torchaudio": torchaudio_aligner,
    "ctc-segmentation": ctc_segmentation_aligner,
}


def work(name, path):
    align, (log_probs, labels) = ALIGNERS[name](), np.load(path).values()
    align(log_probs[:200], labels[:20])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = memory("VmRSS"), []
    while len(seconds) < 3 and sum(seconds) < 2:
        start = time.perf_counter()
        score = align(log_probs, labels)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(seconds), "MB": memory("VmHWM") - before, "score": score}))


def measure(python, name, path):
    run = subprocess.run([python, __file__, "--work", name, path], capture_output=True, text=True)
    if run.returncode:
        print(f"     {name}: ended with status {run.returncode}", *run.stderr.splitlines()[-1:])
        return None
    result = json.loads(run.stdout.splitlines()[-1])
    print(f"     {name}: {result['seconds']:.3f} s, {result['MB']:.0f} MB, score {result['score']}")
    return result


def speech(frames):
    """The utterances of `clean`, joined until they fill about so many frames."""
    import common

    tokens, texts = common.vocabulary("wav2vec2").tokens, common.references("clean")
    emissions = common.emissions("wav2vec2", "clean")
    keys = list(texts) * 2
    keys = keys[: np.searchsorted(np.cumsum([len(emissions[key].log_probs) for key in keys]), frames) + 1]
    text = " ".join(texts[key] for key in keys).replace(" ", "|")
    return np.concatenate([emissions[key].log_probs for key in keys]), np.array(list(map(tokens.index, text)))


def noise(frames):
    """Random scores, in which nothing can be pruned."""
    rng = np.random.default_rng(0)
    return np.log(rng.dirichlet(np.ones(32), frames), dtype=np.float32), rng.integers(
        1, 32, frames * 28 // 100
    )


def main(torchaudio, ctc_segmentation):
    from common import report

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/input.npz"
        for minutes, source in (10, speech), (10, noise), (60, speech), (60, noise):
            log_probs, labels = source(minutes * 3000)
            np.savez(path, log_probs, labels)
            print(f"{minutes} min of {source.__name__}: {len(log_probs)} frames, {len(labels)} labels")
            ours = measure(sys.executable, "latticework", path)
            if minutes == 60:
                if ctc_segmentation and source is speech:
                    measure(ctc_segmentation, "ctc-segmentation", path)
                report("added memory", f"{ours['MB']:.0f} MB", "under 200 MB", ours["MB"] < 200)
            elif torchaudio and (peer := measure(torchaudio, "torchaudio", path)):
                speed, share = peer["seconds"] / ours["seconds"], ours["MB"] / peer["MB"]
                lead = ours["score"] - peer["score"]
                report("speed", f"{speed:.0f}x", "5x", speed >= 5)
                report("share of the memory", f"{share:.1%}", "10%", share <= 0.1)
                report("score, less torchaudio's", f"{lead:+.4f}", "no lower", lead > -1e-6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torchaudio", metavar="PYTHON")
    parser.add_argument("--ctc-segmentation", metavar="PYTHON")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(*options.work)
    else:
        main(options.torchaudio, options.ctc_segmentation)
