"""Audio to text on the CPU with the default model, beside transcribe.cpp on the same weights.

python benchmarks/transcription.py [speed] [startup] --gguf FILE
python benchmarks/transcription.py [precision] [chapters] [noise] [memory] [others]

The peer needs `pip install transcribe-cpp==0.4.1`, and the model as a GGUF file in Q8_0.
"""

import argparse
import csv
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from common import DATA, MODELS, best_time, references, report
from rapidfuzz.distance import Levenshtein

import latticework as lw
from latticework._runtime.threads import core_count, map_ahead
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.models import GRANITE

RATE = 16_000
CLEAN = DATA / "librispeech" / "clean"
EXAMPLE = Path(__file__).parents[1] / "examples" / "lighthouse.flac"
PEER_ON_A_FILE = """
import sys, wave, numpy, transcribe_cpp
samples = numpy.frombuffer(wave.open(sys.argv[2]).readframes(10**9), "i2").astype("f4") / 32768
print(transcribe_cpp.transcribe(sys.argv[1], samples, backend="cpu").text)
"""


def write_wav(path, clips):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for clip in clips:
            file.writeframes((clip.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return path


def our_speeds(model, clips):
    """Multiples of real time, from files to text, with the model loaded."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "clips").mkdir()
        files = [write_wav(Path(folder, "clips", f"{n}.wav"), [clip]) for n, clip in enumerate(clips)]
        long = write_wav(Path(folder, "long.wav"), clips)
        ways = {
            "a long file": lambda: lw.transcribe(long, model),
            "a corpus": lambda: lw.transcribe_corpus(Path(folder, "clips"), Path(folder, "out"), model=model),
            "one call for each clip": lambda: [lw.transcribe(file, model) for file in files],
        }
        for warming in (clips[0][:RATE], clips[0][:RATE], np.resize(clips[0], 32 * RATE)):
            lw.transcribe(warming, model, sample_rate=RATE)
        return {way: sum(map(len, clips)) / RATE / best_time(run, 1)[0] for way, run in ways.items()}


def some_clips(every):
    return [read_audio(item.audio, RATE) for item in read_corpus(CLEAN)[::every]]


def speed():
    """Every twelfth utterance of `clean`. The peer is warm too, and is spared reading the files."""
    import transcribe_cpp

    clips = some_clips(12)
    with (
        transcribe_cpp.Model(given.gguf, backend="cpu") as model,
        model.session(n_threads=core_count()) as peer,
    ):
        peer.run(clips[0][:RATE])
        theirs = sum(map(len, clips)) / RATE / best_time(lambda: [peer.run(clip) for clip in clips], 1)[0]
    for way, ours in our_speeds(GRANITE.name, clips).items():
        report(
            way,
            f"{ours:.1f}× real time against {theirs:.1f}×: {ours / theirs:.2f}×",
            "6×",
            ours >= 6 * theirs,
        )


def others():
    """The other two models that run on ONNX Runtime, beside transformers' pipeline."""
    import transformers

    clips = some_clips(24)
    for short, name in MODELS.items():
        peer = transformers.pipeline("automatic-speech-recognition", name)
        peer(clips[0][:RATE])
        theirs = sum(map(len, clips)) / RATE / best_time(lambda: peer(clips), 1)[0]  # noqa: B023
        for way, ours in our_speeds(name, clips).items():
            figure = f"{ours:.1f}× real time against {theirs:.1f}×: {ours / theirs:.2f}×"
            report(f"{short}, {way}", figure, "2×", ours >= 2 * theirs)


def startup():
    def run(*command):
        return lambda: subprocess.run(command, check=True, capture_output=True)

    taken, _ = best_time(run("latticework", "--help"), 5)
    report("--help", f"{taken:.2f} s", "0.1 s", taken < 0.1)
    with tempfile.TemporaryDirectory() as folder:
        clip = write_wav(Path(folder, "clip.wav"), [read_audio(EXAMPLE, RATE)[: 2 * RATE]])
        os.environ["LATTICEWORK_CACHE"] = str(Path(folder, "cache"))
        first, _ = best_time(run("latticework", "transcribe", clip), 1)
        ours, _ = best_time(run("latticework", "transcribe", clip), 5)
        theirs, _ = best_time(run(sys.executable, "-c", PEER_ON_A_FILE, given.gguf, clip), 5)
        del os.environ["LATTICEWORK_CACHE"]
    report("a first run, after the download", f"{first:.1f} s", "10 s", first <= 10)
    report("a clip of 2 s, as a process", f"{ours:.2f} s against {theirs:.2f}", "1.5×", ours <= 1.5 * theirs)


def texts_of(sources, **options):
    lw.load_model(GRANITE.name, **options)
    return list(map_ahead(lambda source: lw.transcribe(source, **options).text, sources, 2))


def wer(truths, texts, language="en"):
    return 100 * lw.count_errors(truths, texts, normalize=True, language=language).wer


def precision():
    """Normalised error rates with the arithmetic that this hardware gets by default, and with float32."""
    sets = {"other": DATA / "librispeech" / "other", "meetings": DATA / "meetings"}
    sets = {
        name: [(item.audio, item.read_text()) for item in read_corpus(path)] for name, path in sets.items()
    }
    for language in ("en", "de", "fr", "es", "ja"):
        with (DATA / "commonvoice" / language / "validated.tsv").open(encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            sets[language] = [
                (Path(file.name).parent / "clips" / row["path"], row["sentence"]) for row in rows
            ]
    for name, pairs in sets.items():
        (sources, truths), language = zip(*pairs, strict=True), name if len(name) == 2 else "en"
        auto, exact = (wer(truths, texts_of(sources, precision=p), language) for p in ("auto", "float32"))
        report(f"WER on {name}", f"{auto:.2f} against {exact:.2f}", "within 0.15", auto - exact <= 0.15)


def punctuation_f1(truths, texts):
    """Of stops, commas and question marks, after the words that correspond."""
    kinds, right, counted = {"!": ".", ";": ",", ":": ","}, 0, 0
    for pair in zip(truths, texts, strict=True):
        said, heard = (re.findall(r"(\w[\w']*)[\"”)]*([.,?!;:]?)", text.lower()) for text in pair)
        for edit in Levenshtein.opcodes(*([word for word, _ in side] for side in (said, heard))):
            places = said[edit.src_start : edit.src_end], heard[edit.dest_start : edit.dest_end]
            for (_, ours), (_, theirs) in zip(*places, strict=False):
                counted += bool(ours) + bool(theirs)
                right += bool(ours) and kinds.get(ours, ours) == kinds.get(theirs, theirs)
    return 200 * right / counted


def chapters():
    """The punctuated utterances of each chapter of `clean` as one recording, and one by one."""
    lines = (DATA / "librispeech" / "clean.punctuated.txt").read_text("utf-8").splitlines()
    printed, spoken = dict(line.split(" ", 1) for line in lines), references("clean")
    corpus = [item for item in read_corpus(CLEAN) if item.id in printed]
    groups = [list(items) for _, items in itertools.groupby(corpus, lambda item: item.audio.path.parent)]
    joined = (np.concatenate([read_audio(item.audio, RATE) for item in group]) for group in groups)
    whole = [lw.transcribe(samples, sample_rate=RATE).text for samples in joined]
    apart = [" ".join(texts_of([item.audio for item in group])) for group in groups]
    for what, measure, texts, most in [
        ("WER", wer, spoken, 0.2),
        ("punctuation F1", punctuation_f1, printed, 2),
    ]:
        truths = [" ".join(texts[item.id] for item in group) for group in groups]
        ours, theirs = measure(truths, whole), measure(truths, apart)
        report(
            f"{what} by chapter",
            f"{ours:.2f} against {theirs:.2f}",
            f"within {most}",
            abs(ours - theirs) <= most,
        )


def noise():
    files = [
        *sorted((DATA / "noise").glob("*.opus")),
        *(DATA / "music" / f"{n}.opus" for n in ("celesta", "strings")),
    ]
    heard = {file.name: text for file, text in zip(files, texts_of(files), strict=True) if text}
    report(f"words for {len(files)} noises and pieces of music", json.dumps(heard), "none", not heard)


def memory():
    """The command's resident memory while it transcribes `clean`, repeated for --minutes."""
    with tempfile.TemporaryDirectory() as folder:
        samples = np.resize(np.concatenate(some_clips(4)), given.minutes * 60 * RATE)
        audio, sizes = write_wav(Path(folder, "long.wav"), np.array_split(samples, given.minutes)), []
        with subprocess.Popen(
            ["latticework", "transcribe", audio, "-o", audio.with_suffix(".srt")]
        ) as process:
            while process.poll() is None:
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                sizes.append(pages * os.sysconf("SC_PAGESIZE") / 1e6)
                time.sleep(0.2)
        assert process.returncode == 0
    peaks = [part.max() for part in np.array_split(sizes, 6)]
    figure = ", ".join(f"{peak:.0f}" for peak in peaks) + " MB"
    report(
        "peak memory in each sixth of the run",
        figure,
        "1.5 GB, flat",
        max(peaks) <= min(1500, 1.1 * peaks[1]),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, startup, precision, chapters, noise, memory, others)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--gguf")
    parser.add_argument("--minutes", type=int, default=180)
    given = parser.parse_args()
    for name in given.parts:
        parts[name]()
