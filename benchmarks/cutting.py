"""`cut` on chapters with a fault planted in every tenth sentence. `python cutting.py [MINUTES]`: 5 of each.

A chapter is a corpus's utterances, joined. TIMIT's word times are people's, and those of
`librispeech/aligned` a machine's. `clean` has punctuation, but no times.
"""

import json
import random
import re
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from common import DATA, report

import latticework as lw
from latticework.io.audio import loudness, read_audio
from latticework.io.corpus import read_corpus
from latticework.pipeline.alignment import Aligner
from latticework.transcript import LOUDNESS_RATE

RATE = 16000
SLACK = 0.01  # seconds by which a cut may lie inside a labelled word


def clean():
    lines = (DATA / "librispeech" / "clean.punctuated.txt").read_text().splitlines()
    audio = {item.id: item.audio for item in read_corpus(DATA / "librispeech" / "clean")}
    return [(audio[name], text, []) for name, text in (line.split(" ", 1) for line in lines[60:])]


def timit():
    for path in sorted((DATA / "timit").rglob("*.wrd")):
        times = [[int(n) / RATE for n in line.split()[:2]] for line in path.read_text().splitlines()]
        text = path.with_suffix(".txt").read_text().strip().capitalize() + "."
        yield path.with_suffix(".flac"), text, times


def aligned():
    for item in read_corpus(DATA / "librispeech" / "aligned"):
        words = lw.load(item.audio.path.with_suffix(".TextGrid")).timed_words()
        yield item.audio, item.read_text().strip().capitalize() + ".", [word[:2] for word in words]


def spoiled(sentence, kind, others, chance):
    """A word is replaced, left out or added."""
    words = sentence.split()
    at = chance.choice([at for at in range(1, len(words) - 1) if words[at].isalpha()])
    other = chance.choice([word for word in others if word != words[at].lower()])
    words[at : at + 1] = [[other], [], [words[at], other]][kind % 3]
    return " ".join(words)


def chapter(parts, folder, minutes):
    """The sentences as written, the indices of the faulty ones, and the true times of words."""
    sound, texts, times, now = [], [], [], 0.0
    for audio, text, spans in parts:
        if now < 60 * minutes:
            sound.append(read_audio(audio, RATE))
            texts.append(text)
            times += [(now + start, now + end) for start, end in spans]
            now += len(sound[-1]) / RATE
    sentences = re.split(r"(?<=[a-z]{2}[.?!])(?<!Mrs\.) (?=[A-Z\"])", " ".join(texts))
    others, chance = re.findall(r"\b[a-z]{3,}\b", " ".join(texts)), random.Random(0)
    faulty = [at for at, each in enumerate(sentences) if len(each.split()) > 4][4::10]
    for kind, at in enumerate(faulty):
        sentences[at] = spoiled(sentences[at], kind, others, chance)
    with wave.open(str(folder / "chapter.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.rint(np.concatenate(sound) * 32767).astype(np.int16).tobytes())
    (folder / "chapter.txt").write_text(" ".join(sentences))
    return sentences, faulty, np.reshape(times, (-1, 2))


def kept_sentences(sentences, clips):
    """The indices of those of which the clips hold all."""
    whole, at = " ".join(sentences), 0
    is_kept = np.array([character == " " for character in whole])
    for clip in clips:
        at = whole.index(clip["text"], at)
        is_kept[at : (at := at + len(clip["text"]))] = True
    starts = np.cumsum([0] + [len(each) + 1 for each in sentences])
    return {n for n in range(len(sentences)) if is_kept[starts[n] : starts[n + 1]].all()}


def main(minutes=5.0):
    aligning, align = [], Aligner.align

    def timed(*arguments, **more):
        start = time.process_time()
        try:
            return align(*arguments, **more)
        finally:
            aligning.append(time.process_time() - start)

    Aligner.align = timed
    lw.load_model("facebook/wav2vec2-base-960h")
    counts, overhead = np.zeros(6, int), 0.0
    for parts, longest in ((clean, 20), (timit, 20), (aligned, 10)):
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "in")).mkdir()
            sentences, faulty, times = chapter(parts(), folder, minutes)
            start = time.process_time()
            assert not lw.cut_corpus(folder, Path(name, "set"), max_seconds=longest).failed
            overhead += time.process_time() - start - aligning[-1]
            clips = [json.loads(line) for line in Path(name, "set/manifest.jsonl").read_text().splitlines()]
            sound = read_audio(folder / "chapter.wav", RATE)
            print(Path(name, "set/left-out.csv").read_text())
        kept = kept_sentences(sentences, clips)
        cuts = np.array([(clip["start"], clip["start"] + clip["duration"]) for clip in clips]).reshape(-1, 1)
        inside = ((times[:, 0] + SLACK < cuts) & (cuts < times[:, 1] - SLACK)).any(axis=1)
        found = len({*faulty} - kept), len(faulty), len(kept - {*faulty}), len(sentences) - len(faulty)
        levels = loudness(sound, RATE)
        for cut, word in ((cut, times[times[:, 0] < cut][-1]) for cut in cuts[inside].ravel()):
            first, last, at = np.rint(np.append(word, cut) * LOUDNESS_RATE).astype(int)
            print(f"a cut at {cut} s is {levels[first:last].max() - levels[at]:.0f} dB below its word's peak")
        counts += [*found, inside.sum(), len(cuts) * bool(len(times))]
        print(parts.__name__, found, "missed:", [sentences[n] for n in kept & {*faulty}])
    caught, planted, kept, right, inside, cuts = counts
    report("faulty sentences left out", f"{caught} of {planted}", "90%", caught >= 0.9 * planted)
    report("other sentences kept", f"{kept} of {right}", "80%", kept >= 0.8 * right)
    report("cuts inside a word", f"{inside} of {cuts}", "none", not inside)
    report(
        "CPU time added to aligning",
        f"{overhead / sum(aligning):.1%}",
        "10%",
        overhead <= 0.1 * sum(aligning),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
