"""Training CTC networks on spoken digits. Name the parts to run, or none for all.

python benchmarks/ctc_training.py [scratch] [finetune] [torchrun]
"""

import os
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
from common import DATA, MODELS, report
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus

DIGITS, RATE = DATA / "digits", 8000
TORCHRUN = Path(__file__).parents[1] / "tests" / "train" / "ctc" / "loopback_torchrun.py"


def join_digits(subset, folder, rounds=2):
    """A corpus of strings of 2 to 7 digits by one speaker. Each recording is in `rounds` of them."""
    rng, corpus = np.random.default_rng(0), read_corpus(DIGITS / subset)
    for speaker in sorted({each.speaker for each in corpus}):
        said = [
            (read_audio(each.audio, RATE), each.read_text()) for each in corpus if each.speaker == speaker
        ]
        order = np.concatenate([rng.permutation(len(said)) for _ in range(rounds)])
        cuts = np.cumsum(rng.integers(2, 8, len(order)))
        (folder / speaker).mkdir(parents=True)
        for number, string in enumerate(np.split(order, cuts[cuts < len(order) - 1])):
            samples = np.concatenate([np.pad(said[i][0], rng.integers(0, RATE // 16, 2)) for i in string])
            path = folder / speaker / f"{speaker}_{number}.wav"
            with wave.open(str(path), "wb") as file:
                file.setparams((1, 2, RATE, 0, "NONE", ""))
                file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
            path.with_suffix(".txt").write_text(" ".join(said[i][1] for i in string))
    return folder


def error_rate(model_name, folder):
    """Of greedy decoding."""
    model, corpus = lw.load_model(model_name), read_corpus(folder)
    emissions = (model.emissions(each.audio) for each in corpus)
    texts = [lw.greedy_decode(each.log_probs, model.vocabulary).text for each in emissions]
    return lw.count_errors([each.read_text() for each in corpus], texts).wer


def train(corpus, output, *options, launcher=()):
    """Run the command. Returns the seconds on the clock, and the seconds of CPU time."""
    command = [sys.executable, *launcher, "-m", "latticework", "train", "ctc", corpus, "-o", output, *options]
    before = os.times()
    subprocess.run(command, check=True)
    after = os.times()
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def report_time(what, seconds, minutes):
    figure = "{:.0f} s, and {:.0f} s of CPU time".format(*seconds)
    report(what, figure, f"{minutes} minutes", seconds[0] <= 60 * minutes)


def scratch(folder):
    report_time("training from scratch", train(DIGITS / "train", folder), 10)
    errors = error_rate(folder, DIGITS / "test")
    report("errors from scratch", f"{errors:.2%}", "2%", errors <= 0.02)


def finetune(folder):
    report_time("fine-tuning", train(DIGITS / "train", folder, "--init", MODELS["wav2vec2"]), 15)
    before, after = (error_rate(model, DIGITS / "test") for model in (MODELS["wav2vec2"], folder))
    report("errors after fine-tuning", f"{before:.2%} to {after:.2%}", "under half", after < before / 2)


def torchrun(folder):
    corpus, options = DIGITS / "train" / "george", ["--epochs=3", "--attention-weight=0.3"]
    train(corpus, folder / "one", *options)
    train(corpus, folder / "two", *options, launcher=[TORCHRUN])
    one, two = (losses(folder / name) for name in ("one", "two"))
    gap = np.abs(two / one - 1).max()
    report(f"two processes against one, {len(one)} steps", f"{gap:.1e} apart", "bfloat16's 2^-8", gap < 2**-8)


def losses(folder):
    points = EventAccumulator(str(folder / "curves")).Reload().Scalars("train/loss")
    return np.array([point.value for point in points])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scratch, finetune, torchrun)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
