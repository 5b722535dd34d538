"""Whole jobs and their parts, on tiny and large inputs, each beside a peer.

python benchmarks/sweep_jobs.py [clip] [clips] [score] [audio] [tokens]

It needs ffmpeg on PATH. `sweep_graphs.py` and `sweep_hmm.py` do the same for the rest of the package.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import jiwer
import numpy as np
from common import DATA, MODELS, best_time, references, report

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus

EXAMPLE = Path(__file__).parents[1] / "examples" / "lighthouse.flac"
PIPELINE = """import sys, transformers
listen = transformers.pipeline("automatic-speech-recognition", sys.argv[1])
print(listen(sys.argv[3:], return_timestamps=sys.argv[2] or None))"""


def command(*arguments, **environment):
    arguments = [*map(str, arguments)]
    return lambda: subprocess.run(arguments, check=True, capture_output=True, env=os.environ | environment)


def beside(what, ours, peer, theirs):
    unit, scale = ("s", 1) if theirs > 0.5 else ("ms", 1e3) if theirs > 5e-4 else ("µs", 1e6)
    figure = f"{peer} {theirs * scale:.3g} {unit}, ours {ours * scale:.3g} {unit}: {theirs / ours:.2f}×"
    report(what, figure, "1×", ours <= theirs)


def race(what, ours, peer, theirs, repeats=2):
    beside(what, best_time(ours, repeats)[0], peer, best_time(theirs, repeats)[0])


def sprint(what, ours, peer, theirs):
    """As `race`, for calls that take microseconds."""
    mine, other = (min(timeit.repeat(call, number=200, repeat=5)) / 200 for call in (ours, theirs))
    beside(what, mine, peer, other)


def clip(folder):
    """Whole processes on two seconds. The first run on a machine also compiles."""
    audio, text = folder / "clip.wav", folder / "clip.txt"
    command("ffmpeg", "-i", EXAMPLE, "-t", 1.85, audio)()
    text.write_text("The keeper climbed the stairs")
    jobs = {
        "transcribe, Parakeet": (
            ["transcribe", audio, "--model", MODELS["parakeet"]],
            [MODELS["parakeet"], ""],
        ),
        "transcribe, wav2vec2": (
            ["transcribe", audio, "--model", MODELS["wav2vec2"]],
            [MODELS["wav2vec2"], ""],
        ),
        "align": (["align", audio, text], [MODELS["wav2vec2"], "word"]),
    }
    for number, (what, (ours, theirs)) in enumerate(jobs.items()):
        run = command("latticework", *ours, NUMBA_CACHE_DIR=str(folder / str(number)))
        print(f"     {what}, first run: {best_time(run, 1)[0]:.1f} s")
        race(what, run, "pipeline", command(sys.executable, "-c", PIPELINE, *theirs, audio))


def clips(folder):
    """Whole processes on 1,500 digits of 0.4 s. The peer's time for a tenth of them is scaled up."""
    corpus = DATA / "digits" / "train"
    files = [item.audio.path for item in read_corpus(corpus)]
    for short, name in MODELS.items():
        one, tenth = (
            best_time(command(sys.executable, "-c", PIPELINE, name, "", *some), 1)[0]
            for some in (files[:1], files[::10])
        )
        ours, _ = best_time(
            command("latticework", "transcribe", corpus, "--model", name, "-o", folder / short), 1
        )
        beside(f"{len(files)} clips, {short}", ours, "pipeline", one + 10 * (tenth - one))


def score(folder):
    truths = list(references("clean").values())
    guesses = [
        " ".join(word if place % 10 else "x" for place, word in enumerate(text.split(), len(text)))
        for text in truths
    ]

    def with_jiwer(*texts):
        return lambda: (jiwer.process_words(*texts), jiwer.cer(*texts))

    sprint(
        "count_errors, a sentence",
        lambda: lw.count_errors(truths[0], guesses[0]),
        "jiwer",
        with_jiwer(truths[0], guesses[0]),
    )
    many, joined = (truths * 100, guesses * 100), (" ".join(truths * 15), " ".join(guesses * 15))
    for what, texts in {"37,600 sentences": many, "10 hours as one text": joined}.items():
        race(
            f"count_errors, {what}",
            lambda texts=texts: lw.count_errors(*texts),
            "jiwer",
            with_jiwer(*texts),
            1,
        )
    for copies in (1, 100):
        files = folder / "reference.txt", folder / "hypothesis.txt"
        for file, texts in zip(files, (truths * copies, guesses * copies), strict=True):
            file.write_text("".join(f"u{number} {text}\n" for number, text in enumerate(texts)))
        ours, theirs = (
            command("latticework", "score", *files, "--json"),
            command("jiwer", "-r", files[0], "-h", files[1]),
        )
        race(f"score, {len(truths) * copies} sentences", ours, "jiwer's command, WER alone", theirs)


def audio(folder):
    """From a file to mono floats at 16 kHz."""
    for name, options in {
        "flac": [],
        "mp3": ["-ar", 44100, "-ac", 2],
        "wav": ["-ar", 48000, "-ac", 2],
    }.items():
        short, long = folder / f"short.{name}", folder / f"long.{name}"
        command("ffmpeg", "-i", EXAMPLE, *options, short)()
        command("ffmpeg", "-stream_loop", 59, "-i", EXAMPLE, *options, long)()
        for what, file in {"10 seconds": short, "10 minutes": long}.items():
            ffmpeg = command("ffmpeg", "-i", file, "-ar", 16000, "-ac", 1, "-f", "f32le", "-")
            race(f"reading {what} of {name}", lambda file=file: read_audio(file, 16000), "ffmpeg", ffmpeg, 3)


def tokens(_):
    """Functions of arrays beside torch's loss, which fills the same trellis once."""
    import torch

    rng = np.random.default_rng(0)
    for frames, classes, labels in [(100, 32, 25), (2000, 5000, 300)]:
        scores = torch.tensor(rng.normal(size=(frames, classes)), dtype=torch.float32).log_softmax(1)
        target, array = rng.integers(1, classes, labels), scores.numpy()
        arguments = scores, torch.tensor(target), [frames], [labels]
        for function in (lw.forced_align, lw.ctc_forward_backward):
            (sprint if frames < 1000 else race)(
                f"{function.__name__}, {frames} frames of {classes}",
                lambda: function(array, target),  # noqa: B023
                "torch's forward pass",
                lambda: torch.nn.functional.ctc_loss(*arguments),  # noqa: B023
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clip, clips, score, audio, tokens)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
