"""Speech with its text, as `alignment_real.py` needs it. Half 0 is for tuning, and half 1 for reporting."""

import csv
import functools

import numpy as np
from common import DATA

from latticework.io.audio import read_audio

RATE = 16000


def _read(path):
    return read_audio(path, RATE)


@functools.cache
def sentences(corpus, half, each=4):
    """(samples, text) of a few sentences from every other speaker of a corpus."""
    speakers = {}
    if corpus == "commonvoice":
        with (DATA / "commonvoice" / "en" / "validated.tsv").open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                clip = DATA / "commonvoice" / "en" / "clips" / row["path"]
                speakers.setdefault(row["client_id"], []).append((clip, row["sentence"]))
    else:
        for listing in sorted((DATA / "librispeech" / corpus).rglob("*.trans.txt")):
            for name, text in (line.split(" ", 1) for line in listing.read_text().splitlines()):
                if 6 <= len(text.split()) <= 30:
                    clip = next(listing.parent.glob(f"{name}.*"))
                    speakers.setdefault(name.split("-")[0], []).append((clip, text.lower()))
    return [(_read(clip), text) for own in [*speakers.values()][half::2] for clip, text in own[:each]]


def passages(half):
    """The sentences of a long recording of twelve speakers, all at one level."""
    chosen = sentences("clean", half, 2) + sentences("other", half, 2)
    return [(samples * np.float32(0.04 / samples.std()), text) for samples, text in chosen]


def backgrounds(half):
    """{name: samples}. Each of the everyday noises is as loud as the others."""
    noises = [_read(path) for path in sorted((DATA / "noise").glob("*.opus"))[half::2]]
    music = [_read(DATA / "music" / f"{name}.opus") for name in ("strings", "celesta", "song")]
    music = [np.array_split(piece / piece.std(), 2)[half] for piece in music]
    noise = np.concatenate([each / each.std() for each in noises])
    return {"noise": noise, "music": np.concatenate(music[:2]), "singing": music[2]}


def mix(speech, background, decibels=3):
    """The background is repeated to the speech's length, and is this much louder."""
    background = np.resize(background, len(speech))
    mixed = speech + background * (speech.std() / background.std() * 10 ** (decibels / 20))
    return (mixed / max(np.abs(mixed).max(), 1)).astype(np.float32)


def conversations():
    """{name: (samples, text)} of spontaneous speech."""
    paths = [*sorted((DATA / "meetings").glob("*.opus")), *(DATA / "recordings").glob("c*.opus")]
    return {path.stem: (_read(path), path.with_suffix(".txt").read_text()) for path in paths}
