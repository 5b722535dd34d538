"""Audio to text on the CPU, beside transformers' pipeline.

python benchmarks/transcription.py [speed] [precision] [chapters] [memory] [startup]
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from common import DATA, MODELS, NOVELS_ARPA, best_time, emissions, references, report, vocabulary

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus

CLEAN = DATA / "librispeech" / "clean"


def speed():
    """Every eighth utterance of `clean`, to text. Each side is warm. The peer is spared reading the files."""
    import transformers

    files = [item.audio.path.absolute() for item in read_corpus(CLEAN)[::8]]
    clips = [read_audio(file, 16000) for file in files]
    seconds = sum(map(len, clips)) / 16000
    for short, name in MODELS.items():
        peer = transformers.pipeline("automatic-speech-recognition", name)
        peer(clips[0])
        theirs, _ = best_time(lambda: peer(clips), 1)  # noqa: B023
        lw.transcribe(files[0], name)
        for what, ours in [("one call a clip", one_by_one), ("a corpus", as_corpus)]:
            taken, _ = best_time(lambda: ours(name, files), 1)  # noqa: B023
            figure = (
                f"{seconds / taken:.1f}× real time against {seconds / theirs:.1f}×: {theirs / taken:.2f}×"
            )
            report(f"{short}, {what}", figure, "2×", theirs / taken >= 2)


def as_corpus(name, files):
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "corpus.jsonl")
        manifest.write_text("".join(json.dumps({"audio_filepath": str(file)}) + "\n" for file in files))
        assert len(lw.transcribe_corpus(manifest, Path(folder, "out"), model=name).done) == len(files)


def one_by_one(name, files):
    return [lw.transcribe(file, name).text for file in files]


def greedy_errors(model, subset, keys=None, precision="auto"):
    texts, scores, tokens = references(subset), emissions(model, subset, precision), vocabulary(model)
    keys = keys or list(texts)
    return lw.count_errors(
        map(texts.get, keys), (lw.greedy_decode(scores[k].log_probs, tokens).text for k in keys)
    )


def precision():
    """The greedy WER with the arithmetic that this hardware gets by default, and with float32."""
    for model, subset in itertools.product(MODELS, ["clean", "other"]):
        auto, exact = (100 * greedy_errors(model, subset, precision=p).wer for p in ("auto", "float32"))
        report(
            f"{model} WER on {subset}", f"{auto:.2f} against {exact:.2f}", "within 0.1", auto - exact <= 0.1
        )


def chapters():
    """Each chapter of `clean` joined into one recording, against its utterances one by one."""
    corpus = read_corpus(CLEAN)
    groups = [list(items) for _, items in itertools.groupby(corpus, lambda item: item.audio.path.parent)]
    joined = [np.concatenate([read_audio(item.audio, 16000) for item in group]) for group in groups]
    texts = [" ".join(item.text for item in group) for group in groups]
    for short, name in MODELS.items():
        model = lw.load_model(name)
        heard = [lw.greedy_decode(model.emissions(x, 16000).log_probs, model.vocabulary).text for x in joined]
        whole, apart = 100 * lw.count_errors(texts, heard).wer, 100 * greedy_errors(short, "clean").wer
        report(
            f"{short} WER by chapter", f"{whole:.2f} against {apart:.2f}", "within 0.3", whole - apart <= 0.3
        )


def memory():
    """The command's resident memory while it transcribes three hours of `clean`, repeated, with the LM."""
    with tempfile.TemporaryDirectory() as folder:
        audio = Path(folder, "long.wav")
        with wave.open(str(audio), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            for item in itertools.cycle(read_corpus(CLEAN)):
                file.writeframes((read_audio(item.audio, 16000) * 32767).astype(np.int16).tobytes())
                if file.tell() >= 3 * 3600 * 16000:
                    break
        command = ["latticework", "transcribe", audio, "--lm", NOVELS_ARPA, "-o", audio.with_suffix(".srt")]
        sizes = []
        with subprocess.Popen(command) as process:
            while process.poll() is None:
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                sizes.append(pages * os.sysconf("SC_PAGESIZE") / 1e6)
                time.sleep(0.2)
        assert process.returncode == 0
    peaks = [part.max() for part in np.array_split(sizes, 6)]
    figure = ", ".join(f"{peak:.0f}" for peak in peaks) + " MB"
    report("peak memory in each sixth of the run", figure, "flat", peaks[-1] <= 1.1 * peaks[1])


def startup():
    def run(*arguments):
        command = ["latticework", *arguments]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    taken, _ = best_time(run("--help"), 5)
    report("--help", f"{taken:.2f} s", "0.3 s", taken < 0.3)
    example = run(
        "transcribe", Path(__file__).parents[1] / "examples" / "lighthouse.flac", "--lm", NOVELS_ARPA
    )
    warm, _ = best_time(example, 2)
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= {"NUMBA_CACHE_DIR": empty, "LATTICEWORK_CACHE": empty}
        cold, _ = best_time(example, 1)
    figure = f"{cold - warm:.1f} s on top of {warm:.1f} s"
    report("compiling, in a first transcription with the LM", figure, "20 s", cold - warm < 20)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, precision, chapters, memory, startup)}
    for name in sys.argv[1:] or parts:
        parts[name]()
