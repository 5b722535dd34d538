"""Mandarin: Whisper beside its peers, the packaged aligner, and noticing the language.

python benchmarks/mandarin.py [aligned] [joined] [noticed] [whisper] [long] [--clips N]
"""

import argparse
import functools
import tempfile
import time

import numpy as np
from common import DATA, report
from recordings import RATE, backgrounds, conversations, mix

import latticework as lw
from latticework._runtime.threads import core_count, parallel_map
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.models import WHISPER

CHINESE = ("zh-CN", "zh-TW")


@functools.cache
def clips(corpus):
    """(samples, text) of a language of Common Voice, or of a folder."""
    folder = DATA / corpus if "/" in corpus else DATA / "commonvoice" / corpus
    return [(read_audio(each.audio, RATE), each.read_text()) for each in read_corpus(folder)]


def cer(pairs, texts):
    """Without spaces and punctuation, and with the scripts as equal."""
    bare = [["".join(filter(str.isalnum, text)) for text in side] for side in ([t for _, t in pairs], texts)]
    return 100 * lw.count_errors(*bare, normalize=True, language="zh").cer


def align(samples, text):
    try:
        return lw.align(samples, text, sample_rate=RATE, language="zh").words
    except lw.LatticeworkError:
        return [lw.Word(character, None, None, 0, "unspoken") for character in text if character.isalnum()]


def aligned(count):
    for corpus in (*CHINESE, "mandarin/test"):
        share = np.mean([word.status == "aligned" for clip in clips(corpus)[:count] for word in align(*clip)])
        report(f"characters aligned, {corpus}", f"{share:.1%}", "98%", share >= 0.98)


def join(count):
    """Clips with 0.3 to 2 s of silence between them, or after every third 3 s of an everyday noise."""
    rng, noise, pieces, starts = np.random.default_rng(0), backgrounds(1)["noise"], [], []
    chosen = [clip for pair in zip(*map(clips, CHINESE), strict=True) for clip in pair][: 2 * count]
    for number, (samples, _) in enumerate(chosen):
        starts.append(sum(map(len, pieces)) / RATE)
        pieces += [samples, np.zeros(round(rng.uniform(0.3, 2) * RATE))]
        pieces += [0.03 * np.roll(noise, -number * 5 * RATE // 3)[: 3 * RATE]] * (number % 3 == 0)
    return np.concatenate(pieces).astype(np.float32), chosen, starts


def joined(count):
    samples, chosen, starts = join(count)
    whole = lw.align(samples, "\n".join(text for _, text in chosen), sample_rate=RATE)
    near, lost, first = [], 0, 0
    for clip, start in zip(chosen, starts, strict=True):
        alone = align(*clip)
        words, first = whole.words[first : first + len(alone)], first + len(alone)
        lost += all(word.start is None for word in words)
        near.append(
            None not in (words[0].start, alone[0].start)
            and abs(words[0].start - start - alone[0].start) <= 0.1
        )
    figure = (
        f"{np.mean(near):.1%} of first characters within 0.1 s, {lost} sentences lost, {len(whole.gaps)} gaps"
    )
    report(
        f"aligning {whole.duration / 60:.1f} min",
        figure,
        "95%, none lost",
        np.mean(near) >= 0.95 and not lost,
    )


def long(count):
    samples, chosen, starts = join(count)
    words = lw.transcribe(samples, sample_rate=RATE, language="zh").words
    owners = np.searchsorted(starts, [word.end for word in words]) - 1
    texts = [
        "".join(w.word for w, owner in zip(words, owners, strict=True) if owner == n)
        for n in range(len(starts))
    ]
    stray = sum(w.start > starts[n] + len(chosen[n][0]) / RATE for w, n in zip(words, owners, strict=True))
    lost = sum(2 * len(text) < len(clip[1]) for clip, text in zip(chosen, texts, strict=True))
    figure = f"CER {cer(chosen, texts):.1f}, {lost} sentences lost, {stray} characters between the clips"
    report(f"transcribing {len(samples) / RATE / 60:.1f} min", figure, "none", not lost and not stray)


def is_refused(samples):
    try:
        lw.transcribe(samples, sample_rate=RATE)
    except lw.LatticeworkError as error:
        return "--language" in str(error)
    return False


def noticed(count):
    pieces = []
    for corpus in (*CHINESE, "mandarin/test"):
        pieces.append(np.empty(0, np.float32))
        for samples, _ in clips(corpus)[:count]:
            pieces += [np.append(pieces.pop(), samples)] if len(pieces[-1]) < 10 * RATE else [samples]
    found = [is_refused(piece) for piece in pieces if len(piece) >= 10 * RATE]
    report(
        "Mandarin of 10 s or more that is noticed",
        f"{sum(found)} of {len(found)}",
        "95%",
        np.mean(found) >= 0.95,
    )
    known = [samples for tag in ("en", "de", "fr", "es", "ja") for samples, _ in clips(tag)[:count]]
    known += [
        mix(samples, each, 0) for each in backgrounds(1).values() for samples, _ in clips("en")[:count:2]
    ]
    alarms = [*map(is_refused, known + [samples for samples, _ in conversations().values()])]
    report("false alarms", f"{sum(alarms)} of {len(alarms)}", "under 1%", np.mean(alarms) < 0.01)


def peers(folder):
    """Each transcribes a list of clips on all cores. faster-whisper counts if it is installed."""
    import transformers

    pipeline = transformers.pipeline("automatic-speech-recognition", WHISPER.name, device="cpu")
    settings = {"language": "zh", "task": "transcribe", "num_beams": 1}
    yield (
        "transformers, greedy",
        lambda sounds: [pipeline(x, generate_kwargs=settings)["text"] for x in sounds],
    )
    try:
        from ctranslate2.converters import TransformersConverter
        from faster_whisper import WhisperModel
    except ModuleNotFoundError:
        return
    TransformersConverter(WHISPER.name, copy_files=["tokenizer.json"]).convert(
        folder, quantization="int8", force=True
    )
    faster = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=core_count())
    yield (
        "faster-whisper",
        lambda sounds: ["".join(s.text for s in faster.transcribe(x, "zh")[0]) for x in sounds],
    )


def whisper(count):
    def timed(name, tag, transcribe):
        pairs, start, cpu = clips(tag)[:count], time.perf_counter(), time.process_time()
        error, seconds = (
            cer(pairs, transcribe([samples for samples, _ in pairs])),
            time.perf_counter() - start,
        )
        print(
            f"{tag}, {name}: CER {error:.1f}, {seconds:.0f} s, {time.process_time() - cpu:.0f} s of CPU",
            flush=True,
        )
        return error, seconds

    def ours(tag, sounds):
        return parallel_map(
            lambda samples: lw.transcribe(samples, sample_rate=RATE, language=tag).text, sounds
        )

    ours("zh", [clips("zh-TW")[-1][0]] * core_count())
    own = {tag: timed("latticework", tag, functools.partial(ours, tag)) for tag in CHINESE}
    with tempfile.TemporaryDirectory() as folder:
        for name, transcribe in peers(folder):
            for tag in CHINESE:
                (error, seconds), (our_error, our_seconds) = timed(name, tag, transcribe), own[tag]
                figure, met = f"{seconds / our_seconds:.1f} times as fast", seconds >= 2 * our_seconds
                if name.startswith("transformers"):
                    report(
                        f"{tag} beside {name}", figure, "2 times, with a lower CER", met and our_error < error
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["aligned", "joined", "noticed", "whisper", "long"])
    parser.add_argument("--clips", type=int, default=50, help="of each language")
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments.clips)
