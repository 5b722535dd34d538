"""`align` on what subtitlers and corpus builders have: noise, conversation, songs and texts with errors.

    python benchmarks/alignment_real.py [noise] [talk] [errors] [printing] [cues] [wrong]
        [--half 0] [--model MODEL] [--second-model none]
    python benchmarks/alignment_real.py hour [--minutes 60] [--before OLD/src]

Settings were chosen on half 0 of the speakers, noises and music. The default is half 1.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
import recordings
from alignment import novels, times
from common import DATA, report
from recordings import RATE

import latticework as lw
from latticework.io.audio import as_source, read_audio
from latticework.io.corpus import read_corpus
from latticework.pipeline.alignment import Aligner
from latticework.pipeline.options import AlignmentOptions


def listen(aligner, samples):
    """A function that aligns any text with these samples. The first model hears them only once."""
    sound = as_source(samples, RATE)
    chunks = list(aligner.model.emission_chunks(sound))
    return lambda text: aligner.align("", sound, text, chunks)


def said(result):
    return [word for word in result.words if not word.kind]


def lost(result):
    return [word.status == "unspoken" for word in said(result)]


@functools.cache
def long_recordings(aligner, half):
    """The sentences, and a `listen` for their speech alone and under each background."""
    clips, sentences = zip(*recordings.passages(half), strict=True)
    speech = np.concatenate(clips)
    mixed = {name: recordings.mix(speech, sound) for name, sound in recordings.backgrounds(half).items()}
    return sentences, listen(aligner, speech), {name: listen(aligner, each) for name, each in mixed.items()}


def noise(aligner, half):
    sentences, clean, noisy = long_recordings(aligner, half)
    text = ". ".join(sentences)
    expected = times(clean(text).words)[:, 0]
    for name, align in noisy.items():
        result = align(text)
        share, near = np.mean(lost(result)), np.mean(np.abs(times(result.words)[:, 0] - expected) <= 0.2)
        figure = (
            f"{share:.2%} of {len(expected)} words lost, {near:.1%} within 0.2 s, {len(result.gaps)} gaps"
        )
        report(f"{name} 3 dB over the speech", figure, "0.5%, 95%", share <= 0.005 and near >= 0.95)


def talk(aligner, half):
    """There is too little of it to hold any out."""
    found = {}
    for name, (samples, text) in recordings.conversations().items():
        try:
            missing = lost(listen(aligner, samples)(text))
        except lw.LatticeworkError:
            missing = [True] * len(text.split())
            print(f"     {name}, of {len(missing)} words, is refused")
        found.setdefault(name if name[0] == "c" else "meetings", []).extend(missing)
    for name, missing in found.items():
        report(name, f"{sum(missing)} of {len(missing)} words lost", "1%", np.mean(missing) <= 0.01)


@functools.cache
def dictionary():
    """Running words of novels, and the pronunciations of those that have one."""
    running = " ".join(novels(20_000)).lower().split()
    lines = (line.split() for line in (DATA / "cmudict" / "cmudict.dict").read_text().splitlines())
    sounds = {word: [phone.rstrip("012") for phone in phones] for word, *phones in lines}
    return running, {word: sounds[word] for word in sorted(set(running)) if word in sounds}


def near_miss(word, rng):
    """A real word that sounds different, and differs in its ending or in one letter."""
    _, sounds = dictionary()
    others = {word + end for end in ("s", "ed", "ing", "ly")} | {word[:-1]}
    others |= {word[:at] + new + word[at + 1 :] for at in range(len(word)) for new in "abcdefghilmnoprstuw"}
    others = sorted(
        other for other in others if len(other) > 2 and sounds.get(other, 0) not in (0, sounds.get(word))
    )
    return rng.choice(others) if others else None


def errors(aligner, half):
    """Half of the changed words are near misses. The others, and the added ones, are drawn from novels."""
    rng, (running, _) = np.random.default_rng(half), dictionary()
    for corpus in "clean", "other", "commonvoice":
        found, doubted, false_gaps = {"changed": [], "left out": [], "added": []}, [], 0
        for samples, text in recordings.sentences(corpus, half):
            if len(words := text.split()) < 4:
                continue
            align = listen(aligner, samples)
            try:
                right = align(text)
            except lw.LatticeworkError:
                doubted += [True] * len(words)
                continue
            doubted += [word.confidence < 0.7 for word in right.words]
            false_gaps += len(right.gaps)
            for kind, hits in [*found.items()] * 2:
                hits.append(is_found(kind, align, right, running, rng))
        shares = {kind: np.mean(hits) for kind, hits in found.items()}
        figure = ", ".join(f"{share:.0%} {kind}" for kind, share in shares.items())
        figure += (
            f" (of {len(found['added'])} each); {np.mean(doubted):.1%} of {len(doubted)} right words doubted"
        )
        met = min(shares.values()) >= 0.9 and np.mean(doubted) <= 0.02
        report(f"one word in {corpus}", f"{figure}, {false_gaps} false gaps", "90%, 2%", met)


def is_found(kind, align, right, running, rng):
    words = [word.word for word in right.words]
    at = rng.integers(len(words))
    plain = [word.lower().strip(".,?!") for word in words]
    new = next(word for word in iter(lambda: running[rng.integers(len(running))], None) if word not in plain)
    if kind == "changed" and rng.random() < 0.5:
        new = near_miss(plain[at], rng) or new
    edited = [*words[:at], *[new] * (kind != "left out"), *words[at + (kind != "added") :]]
    try:
        result = align(" ".join(edited))
    except lw.LatticeworkError:
        return False
    if kind == "left out":
        start, end = times(right.words)[at]
        return any(gap.start < end and start < gap.end for gap in result.gaps)
    return result.words[at].status == "unspoken" if kind == "added" else result.words[at].confidence < 0.7


def printing(aligner, half):
    samples = read_audio(DATA / "recordings" / "printing.opus", RATE)
    result = listen(aligner, samples)((DATA / "recordings" / "printing.seven-errors.txt").read_text())
    doubted = {word.word.strip(","): word.heard for word in result.words if word.confidence < 0.7}
    gaps = [gap.text.lower().strip(",") for gap in result.gaps]
    unspoken = [word.word for word in result.words if word.status == "unspoken"]
    count = len({"block", "sixteenth", "mentioning", "1999"} & set(doubted))
    count += len({"not", "as"} & set(" ".join(gaps).split())) + ("very" in unspoken)
    report("printing", f"{count} of 7; doubted {doubted}, gaps {gaps}", "6", count >= 6)


def subtitles(spans, texts):
    def stamp(seconds):
        return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}"

    cues = zip(np.round(spans, 3), texts, strict=True)
    return "WEBVTT\n\n" + "".join(
        f"{stamp(start)} --> {stamp(end)}\n{text}\n\n" for (start, end), text in cues
    )


def cues(aligner, half):
    """Cues of seven words, which begin a little early and linger as people's do."""
    sentences, clean, noisy = long_recordings(aligner, half)
    words, rng = clean(". ".join(sentences)).words, np.random.default_rng(half)
    groups = [[word for word in words[at : at + 7] if word.start] for at in range(0, len(words), 7)]
    texts = [" ".join(word.word for word in group) for group in groups]
    starts = np.array([group[0].start for group in groups]) - rng.uniform(0, 0.2, len(groups))
    ends = np.minimum([group[-1].end + 0.5 for group in groups], np.append(starts[1:], np.inf))
    good = np.column_stack([starts, ends])
    faults = {
        "good": good,
        "7 s late": good + 7,
        "25 for 23.976 frames a second": good * 23.976 / 25 + 2,
        "a cut of 20 s": good + 20 * (good[:, :1] > good.mean()),
        "each up to 1 s off": np.sort(good + 3 + rng.uniform(-1, 1, (len(good), 1)), axis=0),
    }
    speech = np.concatenate([samples for samples, _ in recordings.passages(half)])
    drowned = listen(aligner, recordings.mix(speech, recordings.backgrounds(half)["singing"], 15))
    for name, align in {**noisy, "singing at 15 dB": drowned}.items():
        for fault, old in faults.items() if name in ("music", "singing at 15 dB") else [("good", good)]:
            new = times(align(subtitles(old, texts)).subtitles.cues)
            off, collapsed = np.abs(new - good).max(axis=1), np.sum(np.diff(new) < np.diff(good) / 3)
            figure = f"{np.mean(off <= 1.5):.0%} within 1.5 s, {np.mean(off <= 0.3):.0%} within 0.3 s"
            figure += f", {collapsed} collapsed"
            report(
                f"{len(good)} cues under {name}, {fault}",
                figure,
                "90%, none",
                np.mean(off <= 1.5) >= 0.9 and not collapsed,
            )


def wrong(aligner, half):
    sentences, clean, noisy = long_recordings(aligner, half)
    running, count = dictionary()[0], len(" ".join(sentences).split())
    texts = [" ".join(running[at : at + count // share]) for at, share in ((5000, 1), (9000, 1), (20_000, 4))]
    spans = np.linspace(0, 200, 61).repeat(2)[1:-1].reshape(-1, 2)
    texts.append(subtitles(spans, [" ".join(running[at : at + 8]) for at in range(30_000, 30_480, 8)]))
    for name, align in {"no noise": clean, **noisy}.items():
        refused = 0
        for text in texts:
            try:
                align(text)
            except lw.LatticeworkError:
                refused += 1
        report(f"wrong texts with {name}", f"{refused} of {len(texts)} refused", "all", refused == len(texts))


def hour(minutes, before):
    """`clean`, and then its start again, through the command. `before` is another release's src."""
    corpus = [*read_corpus(DATA / "librispeech" / "clean")] * 2
    corpus = corpus[:: max(41 // minutes, 1)][: len(corpus) * minutes // 82]
    with tempfile.TemporaryDirectory() as folder:
        audio, text = Path(folder, "hour.wav"), Path(folder, "hour.txt")
        with wave.open(str(audio), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            for item in corpus:
                file.writeframes((read_audio(item.audio, RATE) * 32767).clip(-32767, 32767).astype("<i2"))
        text.write_text(". ".join(item.text for item in corpus))
        for name, path in {
            "this release": {},
            **({before: {"PYTHONPATH": before}} if before else {}),
        }.items():
            start, command = time.perf_counter(), [sys.executable, "-m", "latticework", "align", audio, text]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | path)
            _, process.returncode, used = os.wait4(process.pid, 0)
            seconds, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
            print(f"     {name}: {seconds:.0f} s, {cpu:.0f} CPU-s, {used.ru_maxrss / 1024:.0f} MB")


PARTS = {part.__name__: part for part in (noise, talk, errors, printing, cues, wrong)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--half", type=int, default=1)
    parser.add_argument("--model")
    parser.add_argument("--second-model")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--before")
    given = parser.parse_args()
    if given.parts == ["hour"]:
        sys.exit(hour(given.minutes, given.before))
    chosen = Aligner(AlignmentOptions(model=given.model, second_model=given.second_model))
    for name in given.parts or PARTS:
        PARTS[name](chosen, given.half)
