"""Training HMM systems: time and memory beside Kaldi, and error rates.

    python benchmarks/hmm_training.py speed [--kaldi BIN_DIR [--whole-recipe]]
    python benchmarks/hmm_training.py librispeech | hybrid | digits | mandarin | chapters
    python benchmarks/hmm_training.py losses [--epochs N]      after `librispeech` or `hybrid`

Everything runs through the `latticework` command, with its defaults. Audio and models are kept in the cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from common import CACHE, DATA, NOVELS_ARPA, best_time, report
from kaldi_recipe import Recipe

from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.io.lexicon import Lexicon

WORK = CACHE / "hmm"
CMUDICT = DATA / "cmudict" / "cmudict.dict"
RECIPE_IN_MFCC_PASSES = 41  # measured with Kaldi 5.5's own scripts on this corpus


def is_trained(folder):
    """The exit status is 1 also if a recording was left out."""
    return (folder / "hmm.bin").exists()


def latticework(*arguments):
    """Run the command, and return its seconds, its CPU seconds and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "latticework", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) and not (arguments[0] == "train" and is_trained(arguments[4])):
        raise SystemExit(f"latticework {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((samples * 32768).round().clip(-32768, 32767).astype("<i2"))


def training_set():
    """LibriSpeech's training set as WAV files, so that no Opus decoding is timed."""
    source, target = DATA / "librispeech" / "train", WORK / "wav"
    if not target.exists():
        partial = shutil.copytree(source, WORK / "partial", ignore=shutil.ignore_patterns("*.opus"))
        for path in source.rglob("*.opus"):
            write_wav(partial / path.relative_to(source).with_suffix(".wav"), read_audio(path, 16000))
        partial.rename(target)
    return target


def train(kind, corpus, name, *options):
    shutil.rmtree(WORK / name, ignore_errors=True)
    return latticework("train", kind, corpus, "-o", WORK / name, *options)


def train_librispeech(stage):
    return train("hmm", training_set(), stage, "--lexicon", CMUDICT, "--stage", stage)


def error_rate(name, corpus, *options, unit="wer"):
    """In percent."""
    with tempfile.TemporaryDirectory() as heard:
        latticework("transcribe", corpus, "--model", WORK / name, "-o", heard, *options)
        command = [sys.executable, "-m", "latticework", "score", corpus, heard, "--json"]
        return 100 * json.loads(subprocess.check_output(command))[unit]


def report_wer(what, name, most):
    wer = error_rate(name, DATA / "librispeech" / "clean", "--lm", NOVELS_ARPA)
    report(f"WER, {what}", f"{wer:.2f}", f"at most {most}", wer <= most)


def speed(options):
    seconds, cpu_seconds, memory = train_librispeech("sat")
    print(f"From WAV files to the adapted model: {seconds:.1f} s, {cpu_seconds:.0f} CPU-s")
    report("Peak memory", f"{memory:.2f} GB", "under 2 GB", memory < 2)
    if options.kaldi:
        with tempfile.TemporaryDirectory() as folder:
            lexicon = Lexicon.load(CMUDICT).without_stress()
            recipe = Recipe(options.kaldi.resolve(), Path(folder), read_corpus(training_set()), lexicon)
            if options.whole_recipe:
                stages = recipe.time_stages()
            else:
                stages = {"41 MFCC passes": RECIPE_IN_MFCC_PASSES * best_time(recipe.features, 1)[0]}
        print("Kaldi:", ", ".join(f"{name} {took:.0f} s" for name, took in stages.items()))
        ratio = sum(stages.values()) / seconds
        report("Training against Kaldi", f"{ratio:.1f}× as fast", "3×", ratio >= 3)


def librispeech(options):
    for stage, what, most in (("tri", "triphones", 27.0), ("sat", "speaker-adapted", 21.0)):
        train_librispeech(stage)
        report_wer(what, stage, most)


def hybrid(options):
    if not (WORK / "sat" / "hmm.bin").exists():
        train_librispeech("sat")
    seconds, _, memory = train("hybrid", training_set(), "hybrid", "--from", WORK / "sat")
    report("Training the hybrid", f"{seconds / 60:.1f} min, {memory:.1f} GB", "45 min", seconds <= 2700)
    report_wer("hybrid", "hybrid", 14.0)


def losses(options):
    """The same network with each loss, for --epochs."""
    wers = {}
    for loss in ("mmi", "cross-entropy"):
        epochs = ("--epochs", options.epochs) if options.epochs else ()
        train("hybrid", training_set(), loss, "--from", WORK / "sat", "--loss", loss, *epochs)
        wers[loss] = error_rate(loss, DATA / "librispeech" / "clean", "--lm", NOVELS_ARPA)
    mmi, plain = wers.values()
    figure = f"WER {mmi:.2f} against {plain:.2f}, {1 - mmi / plain:.1%} fewer errors"
    report("MMI against cross-entropy", figure, "8%", mmi <= 0.92 * plain)


def both_kinds(name, *options, unit="wer"):
    for kind, source in ("hmm", ()), ("hybrid", ("--from", WORK / f"{name}-hmm")):
        seconds, *_ = train(kind, DATA / name / "train", f"{name}-{kind}", *source)
        rate = error_rate(f"{name}-{kind}", DATA / name / "test", *options, unit=unit)
        print(f"{name}, {kind}: trained in {seconds:.0f} s, {unit.upper()} {rate:.2f}", flush=True)


def digits(options):
    both_kinds("digits")


def mandarin(options):
    WORK.mkdir(parents=True, exist_ok=True)
    latticework("lm", DATA / "mandarin" / "text.txt", "-o", WORK / "mandarin.arpa")
    both_kinds("mandarin", "--lm", WORK / "mandarin.arpa", unit="cer")


def chapters(options):
    """Three speakers as sentences, and as a recording each whose text lacks the first two sentences."""
    with tempfile.TemporaryDirectory() as folder:
        sentences, whole = Path(folder, "sentences"), Path(folder, "chapters")
        whole.mkdir()
        for speaker in ("460", "7367", "8629"):
            said = read_corpus(shutil.copytree(training_set() / speaker, sentences / speaker))
            write_wav(
                whole / f"{speaker}.wav", np.concatenate([read_audio(u.audio.path, 16000) for u in said])
            )
            (whole / f"{speaker}.txt").write_text(" ".join(item.text for item in said[2:]))
        for corpus in (whole, sentences):
            _, cpu_seconds, _ = train("hmm", corpus, corpus.name, "--lexicon", CMUDICT)
            wer = error_rate(corpus.name, DATA / "librispeech" / "aligned", "--lm", NOVELS_ARPA)
            print(f"From {corpus.name}: trained in {cpu_seconds:.0f} CPU-s, WER {wer:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, librispeech, hybrid, losses, digits, mandarin, chapters)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--kaldi", type=Path, help="the folder of Kaldi's binaries")
    parser.add_argument(
        "--whole-recipe", action="store_true", help="run all of Kaldi's stages, not MFCC alone"
    )
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
