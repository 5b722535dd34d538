"""The edges of words and phones on TIMIT, against people's labels, beside pocketsphinx.

    python benchmarks/edges.py [timit] [noise] [first]

`timit` gives mean errors in ms on the speakers that settings were chosen on, and on the others, with CPU
seconds. `noise` mixes the recordings with noise. `first` times the first `align` on a machine, with no kernel
compiled, and a later one with and without phones.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA

import latticework as lw
from latticework.io.audio import Recording, Samples, read_audio
from latticework.pipeline.alignment import Aligner
from latticework.pipeline.alignment.edges import Refiner, Take, voice_of
from latticework.pipeline.options import AlignmentOptions

RATE = 16_000
FILES = sorted((DATA / "timit").rglob("*.flac"))
TUNED_ON = ("dr1", "dr2", "dr5", "dr6")
RELEASES = {"bcl": "b", "dcl": "d jh", "gcl": "g", "pcl": "p", "tcl": "t ch", "kcl": "k"}


def labels(path):
    rows = map(str.split, path.read_text().splitlines())
    return [(int(start) / RATE, int(end) / RATE, label) for start, end, label in rows]


def true_phones(file):
    """Each closure is joined to its release. Pauses and glottal stops are left out."""
    phones = []
    for start, end, label in labels(file.with_suffix(".phn")):
        is_release = phones and label in RELEASES.get(phones[-1][2], "").split()
        phones.append((phones.pop()[0] if is_release else start, end, label))
    return [phone[:2] for phone in phones if phone[2] not in ("h#", "pau", "epi", "q")]


def errors(results):
    """A word with no times is 1 s off. Phones count in the words that have as many as the labels."""
    of_words, of_phones = [], []
    for file, words in results.items():
        phones = true_phones(file)
        for word, (start, end, _) in zip(words, labels(file.with_suffix(".wrd")), strict=True):
            of_words += [1, 1] if word.start is None else [word.start - start, word.end - end]
            inside = [span for span in phones if start <= sum(span) / 2 <= end]
            if word.phones and len(inside) == len(word.phones):
                of_phones += np.subtract([(p.start, p.end) for p in word.phones], inside).ravel().tolist()
    means = (f"{1000 * np.abs(each).mean():5.1f}" if each else " none" for each in (of_words, of_phones))
    return "words {}, phones {}".format(*means)


def show(name, make):
    start = time.process_time()
    results = make()
    seconds = time.process_time() - start
    words = {file: getattr(each, "words", each) for file, each in results.items()}
    tuned, other = ({f: w for f, w in words.items() if (f.stem[:3] in TUNED_ON) == is_in} for is_in in (1, 0))
    print(f"{name:26} tuned on: {errors(tuned)}; others: {errors(other)}; {seconds:5.1f} s", flush=True)
    return results


def sphinx(file, decoder):
    samples = (read_audio(file, RATE) * 32767).astype("<i2").tobytes()

    def decode():
        decoder.start_utt()
        decoder.process_raw(samples, full_utt=True)
        decoder.end_utt()

    def span(part):
        return part.start / 100, (part.start + part.duration) / 100

    decoder.set_align_text(file.with_suffix(".txt").read_text().strip())
    decode()
    decoder.set_alignment()
    decode()
    return [
        lw.Word(word.name, *span(word), 1.0, phones=tuple(lw.Phone(p.name, *span(p)) for p in word))
        for word in decoder.get_alignment()
        if word.name[0] not in "<["
    ]


def compare(sounds, whole=False):
    aligner = Aligner(AlignmentOptions(edges="network", trust_text=not whole))
    texts = {file: file.with_suffix(".txt").read_text() for file in sounds}
    aligner.align("", Recording(FILES[0]), FILES[0].with_suffix(".txt").read_text())
    rough = show("the network", lambda: {f: aligner.align("", sounds[f], texts[f]) for f in sounds})
    takes = {file: Take(rough[file], sounds[file]) for file in sounds}
    packaged, letters = (Refiner(AlignmentOptions(edges=each), None) for each in ("auto", "trained"))
    show("+ each file alone", lambda: {file: packaged.refine([takes[file]])[0] for file in takes})

    def adapted():
        folders = {file.parent for file in sounds}
        voices = {each: voice_of([sounds[f] for f in sounds if f.parent == each]) for each in folders}
        return {file: packaged.refine([takes[file]], voices[file.parent])[0] for file in takes}

    if whole:
        show("+ as a corpus", adapted)
        show(
            "+ letters, in its place",
            lambda: dict(zip(takes, letters.refine([*takes.values()]), strict=True)),
        )


def timit():
    from pocketsphinx import Decoder

    compare({file: Recording(file) for file in FILES}, whole=True)
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    show("pocketsphinx", lambda: {file: sphinx(file, decoder) for file in FILES})


def noise():
    noises = [read_audio(path, RATE) for path in sorted((DATA / "noise").glob("*.opus"))]
    for decibels in (10, 0):
        sounds = {}
        for file, added in zip(FILES[::2], noises, strict=False):
            speech = read_audio(file, RATE)
            gain = speech.std() / added.std() * 10 ** (-decibels / 20)
            sounds[file] = Samples((speech + gain * np.resize(added, len(speech))).astype("f"), RATE)
        print(f"{decibels} dB:")
        compare(sounds)


def first():
    recording = DATA / "recordings" / "cold.opus"
    command = [sys.executable, "-m", "latticework", "align", recording, recording.with_suffix(".txt")]
    with tempfile.TemporaryDirectory() as folder:
        for name, options in (("first", []), ("later", []), ("later, no phones", ["--edges", "network"])):
            start, before = time.perf_counter(), sum(os.times()[2:4])
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder))}
            subprocess.run([*command, *options], env=environment, check=True, capture_output=True)
            print(f"{name}: {time.perf_counter() - start:.1f} s, CPU {sum(os.times()[2:4]) - before:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["timit", "noise", "first"]:
        {"timit": timit, "noise": noise, "first": first}[part]()
