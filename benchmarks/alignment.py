"""`align`: speed and memory after the model, word boundaries, and texts that differ from the recording.

    python benchmarks/alignment.py [speed] [boundaries] [mismatch] [audio] [memory]

`audio` and `memory` run wav2vec2 on a few minutes of speech. The others join cached emissions.
"""

import gzip
import itertools
import sys
from dataclasses import replace

import common
import numpy as np
from alignment_exact import memory
from common import DATA, MODELS, best_time, report
from praatio import textgrid

import latticework as lw
from latticework.io.audio import read_audio
from latticework.pipeline.alignment import align_chunks
from latticework.transcript import LOUDNESS_RATE

TUNED_ON = "4088"  # the speaker of `aligned` to whom the boundaries were fitted
RATE = 16000


def joinable(emissions):
    """Emissions whose samples and loudness are exactly as long as their frames."""
    samples = len(emissions.log_probs) * emissions.stride
    loudness = np.pad(emissions.loudness, (0, LOUDNESS_RATE), "edge")[: samples * LOUDNESS_RATE // RATE]
    return replace(emissions, samples=samples, loudness=loudness)


def utterances(model, subset):
    """(emissions, text) for each utterance."""
    emissions = common.emissions(model, subset)
    return [(joinable(emissions[key]), text) for key, text in common.references(subset).items()]


def novels(lines):
    with gzip.open(DATA / "novels.txt.gz", "rt") as file:
        return [line.strip() for line in itertools.islice(file, lines)]


def for_hours(hours, items):
    """The utterances again and again. Every sentence is then a refrain, which is the hard case."""
    repeated = items * (int(hours * 3600 / sum(chunk.duration for chunk, _ in items)) + 1)
    count = np.searchsorted(np.cumsum([chunk.duration for chunk, _ in repeated]), hours * 3600) + 1
    return [chunk for chunk, _ in repeated[:count]], [text for _, text in repeated[:count]]


def speed():
    rng, foreign = np.random.default_rng(0), novels(60_000)
    for model in MODELS:
        items, vocabulary = utterances(model, "clean"), common.vocabulary(model)

        def timed(chunks, sentences, vocabulary=vocabulary):
            text = ". ".join(sentences)
            return best_time(lambda: align_chunks("", chunks, text, vocabulary), 2)

        for hours, limit in (1, 1), (10, 10):
            chunks, sentences = for_hours(hours, items)
            for kind, text in ("its text", sentences), ("a damaged text", damage(sentences, foreign, rng)[0]):
                seconds, _ = timed(chunks, text)
                report(f"{model}, {hours} h, {kind}", f"{seconds:.2f} s", f"under {limit} s", seconds < limit)
        chunks, sentences = zip(*items, strict=True)
        seconds, result = timed(chunks, [*foreign[:30_000], *sentences, *foreign[30_000:]])
        spoken = sum(word.start is not None for word in result.words)
        print(
            f"     {model}, {result.duration / 60:.0f} min in a book of {len(result.words)} words: "
            f"{seconds:.2f} s; {spoken} words timed, and {len(' '.join(sentences).split())} were read"
        )


def peak_memory():
    """The whole process: the model at work on five minutes, and then ten hours of its emissions."""
    model = lw.load_model(MODELS["wav2vec2"])
    model.emissions(np.concatenate(recordings(50)[0])[: 300 * RATE], RATE)
    for name in MODELS:
        chunks, sentences = for_hours(10, utterances(name, "clean"))
        align_chunks("", chunks, ". ".join(sentences), common.vocabulary(name))
        peak = memory("VmHWM")
        report(f"peak with wav2vec2 loaded, after 10 h of {name}", f"{peak:.0f} MB", "2000 MB", peak < 2000)


def boundaries():
    grids = sorted((DATA / "librispeech" / "aligned").rglob("*.TextGrid"))
    for model in MODELS:
        emissions, vocabulary = common.emissions(model, "aligned"), common.vocabulary(model)
        for speaker, paths in itertools.groupby(grids, lambda path: path.stem.split("-")[0]):
            errors = []
            for path in paths:
                entries = textgrid.openTextgrid(str(path), False).getTier("words").entries
                text = " ".join(entry.label for entry in entries)
                found = times(align_chunks("", [emissions[path.stem]], text, vocabulary).words)
                errors += list(1000 * np.abs(found - [entry[:2] for entry in entries]))
            what = f"{model}, speaker {speaker} ({'tuned on' if speaker == TUNED_ON else 'held out'})"
            (start, end), mean = np.mean(errors, axis=0), np.mean(errors)
            figure = f"{mean:.1f} ms (starts {start:.1f}, ends {end:.1f}; {len(errors)} words)"
            if model == "wav2vec2":
                report(what, figure, "25 ms", mean <= 25)
            else:
                print(f"     {what}: {figure}")


def times(words):
    return np.array([(word.start, word.end) for word in words], float).reshape(-1, 2)


def damage(sentences, foreign, rng):
    """Cut a tenth of the sentences, and add a tenth. Also returns each word's old index; -1 if it is new."""
    cut, added = (set(rng.choice(len(sentences), len(sentences) // 10, replace=False)) for _ in range(2))
    result, origins, count = [], [], 0
    for index, sentence in enumerate(sentences):
        if index in added:
            result.append(foreign[rng.integers(len(foreign))])
            origins += [-1] * len(result[-1].split())
        words = range(count, count := count + len(sentence.split()))
        if index not in cut:
            result.append(sentence)
            origins += words
    return result, np.array(origins)


def compare(clean, damaged, origins, pause_at, pause):
    """Counts (hits, total) for the three targets, when `pause` seconds were put in at `pause_at`."""
    expected, found, gaps = times(clean.words), times(damaged.words), times(damaged.gaps)
    expected += pause * (expected.mean(axis=1, keepdims=True) > pause_at)
    kept, added = origins >= 0, origins < 0
    in_place = np.abs(found[kept] - expected[origins[kept]]).max(axis=1) <= 0.05
    cut = np.delete(expected, origins[kept], axis=0)
    overlaps = np.minimum(gaps[:, 1], cut[:, 1:]) - np.maximum(gaps[:, 0], cut[:, :1])
    return [
        (in_place.sum(), kept.sum()),
        (np.isnan(found[added, 0]).sum(), added.sum()),
        (np.nansum(overlaps.clip(0)), np.nansum(np.diff(cut))),
    ]


def report_mismatch(title, clean, counts):
    print(title)
    hits, totals = np.sum(counts, axis=0).T
    targets = {"matching words within 50 ms": 0.99, "added words unspoken": 0.95, "cut speech in gaps": 0.95}
    for (what, target), share in zip(targets.items(), hits / totals, strict=True):
        report(what, f"{share:.2%}", f"{target:.0%}", share >= target)
    lost = np.isnan(times(clean.words)[:, 0]).mean()
    report("a clean text unspoken", f"{lost:.2%}", "at most 0.5%", lost <= 0.005)


def mismatch():
    """The text has no punctuation, so it gives no hint of where its sentences end."""
    rng, foreign = np.random.default_rng(1), novels(20_000)
    for model, subset in itertools.product(MODELS, ("clean", "other")):
        (chunks, sentences), vocabulary = (
            zip(*utterances(model, subset), strict=True),
            common.vocabulary(model),
        )
        clean = align_chunks("", chunks, " ".join(sentences), vocabulary)
        blank = np.where(np.arange(len(vocabulary)) == vocabulary.blank, 0, -20).astype(np.float32)
        frames = np.tile(blank, (60 * RATE // chunks[0].stride, 1))
        silence = replace(
            chunks[0], log_probs=frames, loudness=np.full(60 * LOUDNESS_RATE, -100, "f"), samples=60 * RATE
        )
        counts = []
        for middle in rng.integers(1, len(chunks), 10):
            text, origins = damage(sentences, foreign, rng)
            damaged = align_chunks(
                "", [*chunks[:middle], silence, *chunks[middle:]], " ".join(text), vocabulary
            )
            counts.append(
                compare(clean, damaged, origins, sum(chunk.duration for chunk in chunks[:middle]), 60)
            )
        report_mismatch(f"{model}, {subset}, joined emissions, 10 damaged texts", clean, counts)


def recordings(count):
    """Samples and texts of utterances from all over `clean`."""
    texts = common.references("clean")
    files = {path.stem: path for path in (DATA / "librispeech" / "clean").rglob("*-*-*.*")}
    keys = list(texts)[:: len(texts) // count][:count]
    return [read_audio(files[key], RATE) for key in keys], [texts[key] for key in keys]


def audio():
    """The same through the model, so that it also hears the joints, the silence and the noise."""
    rng, foreign, model = np.random.default_rng(2), novels(20_000), lw.load_model(MODELS["wav2vec2"])
    clips, sentences = recordings(40)
    before, after = np.concatenate(clips[:20]), np.concatenate(clips[20:])
    clean = lw.align(np.append(before, after), " ".join(sentences), model, RATE)
    for name, level in ("digital silence", 0), ("noise as loud as the speech", before.std()):
        emissions = model.emissions(np.concatenate([before, rng.normal(0, level, 60 * RATE), after]), RATE)
        counts = []
        for _ in range(10):
            text, origins = damage(sentences, foreign, rng)
            damaged = align_chunks("", [emissions], " ".join(text), model.vocabulary)
            counts.append(compare(clean, damaged, origins, len(before) / RATE, 60))
        report_mismatch(f"wav2vec2, {clean.duration:.0f} s of joined audio with {name}", clean, counts)


if __name__ == "__main__":
    parts = {
        "memory": peak_memory,
        "speed": speed,
        "boundaries": boundaries,
        "mismatch": mismatch,
        "audio": audio,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
