"""`align` with an HMM model: boundaries, texts that differ from the recording, and speed.

    python benchmarks/hmm_alignment.py MODEL [boundaries] [mismatch] [speed]

MODEL is a folder from `latticework train hmm librispeech/train --lexicon cmudict/cmudict.dict`.
"""

import json
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from alignment import RATE, compare, damage, novels, report_mismatch, times
from common import DATA, report
from praatio import textgrid

import latticework as lw
from latticework.io.audio import as_source, read_audio
from latticework.io.corpus import read_corpus
from latticework.pipeline.alignment import align_chunks
from latticework.pipeline.alignment.recognition import listener
from latticework.pipeline.batch.jobs import AlignmentJob
from latticework.pipeline.batch.runner import run_corpus
from latticework.pipeline.options import AlignmentOptions


def boundaries(model):
    folder = DATA / "librispeech" / "aligned"
    grids = {path.stem: textgrid.openTextgrid(str(path), False) for path in folder.rglob("*.TextGrid")}
    said = {
        name: " ".join(word.label for word in grid.getTier("words").entries) for name, grid in grids.items()
    }
    corpus = {item.id: replace(item, text=said[item.id]) for item in read_corpus(folder)}
    errors, phone_errors = {}, []
    for outcome in run_corpus(AlignmentJob(AlignmentOptions(model=model)), list(corpus.values())):
        item = corpus[outcome.id]
        result = json.loads(outcome.content, object_hook=lambda fields: SimpleNamespace(**fields))
        words, phones = (grids[item.id].getTier(name).entries for name in ("words", "phones"))
        errors.setdefault(item.speaker, []).extend(np.abs(times(result.words) - times(words)))
        for word, expected in zip(result.words, words, strict=True):
            inside = [phone for phone in phones if expected.start <= phone.start < expected.end]
            if [phone.label.rstrip("012") for phone in inside] == [phone.phone for phone in word.phones]:
                phone_errors.extend(np.abs(times(word.phones) - times(inside)))
    for speaker, own in errors.items():
        start, end = 1000 * np.nanmean(own, axis=0)
        print(f"     speaker {speaker}: starts {start:.1f} ms, ends {end:.1f} ms, {len(own)} words")
    every = np.concatenate([*errors.values()])
    mean, lost = 1000 * np.nanmean(every), np.isnan(every[:, 0]).sum()
    report("word boundaries", f"{mean:.1f} ms, {lost} words not timed", "15 ms", mean <= 15)
    print(f"     phones of words said the same way: {1000 * np.mean(phone_errors):.1f} ms")


def joined(subset, count):
    """Samples and texts of the first few utterances of each speaker."""
    by_speaker = {}
    for item in read_corpus(DATA / "librispeech" / subset):
        by_speaker.setdefault(item.speaker, []).append(item)
    items = [item for own in by_speaker.values() for item in own[:count]]
    return [read_audio(item.audio, RATE) for item in items], [item.text for item in items]


def mismatch(model, subset="clean"):
    """The text has no punctuation, so it gives no hint of where its sentences end."""
    rng, foreign, model = np.random.default_rng(2), novels(20_000), listener(model)
    clips, sentences = joined(subset, 4)
    before, after = np.concatenate(clips[:22]), np.concatenate(clips[22:])
    clean = align_chunks(
        "", model.emission_chunks(as_source(np.append(before, after), RATE)), " ".join(sentences), model
    )
    for name, level in ("digital silence", 0), ("noise as loud as the speech", before.std()):
        audio = np.concatenate([before, rng.normal(0, level, 60 * RATE), after])
        chunks, counts = list(model.emission_chunks(as_source(audio, RATE))), []
        for _ in range(3):
            text, origins = damage(sentences, foreign, rng)
            damaged = align_chunks("", chunks, " ".join(text), model)
            counts.append(compare(clean, damaged, origins, len(before) / RATE, 60))
        report_mismatch(f"{clean.duration:.0f} s of joined speakers with {name}", clean, counts)


def speed(model):
    clips, sentences = joined("clean", None)
    lw.align(clips[0], sentences[0], model, RATE)
    audio, start = np.concatenate(clips), time.perf_counter()
    result = lw.align(audio, ". ".join(sentences), model, RATE)
    seconds, unspoken = time.perf_counter() - start, np.isnan(times(result.words)[:, 0]).sum()
    print(
        f"     {result.duration / 60:.0f} min as one recording: {seconds:.1f} s; "
        f"{unspoken} of {len(result.words)} words unspoken, {len(result.gaps)} gaps"
    )


if __name__ == "__main__":
    for part in sys.argv[2:] or ("boundaries", "mismatch", "speed"):
        globals()[part](lw.load_model(sys.argv[1]))
