"""Live audio: speed, delay and error rate, and the search over eight hours.

python benchmarks/streaming.py delay  MODEL [--every N]
python benchmarks/streaming.py errors MODEL [--every N]
python benchmarks/streaming.py hours  beam|graph [--live]

MODEL is granite, parakeet, wav2vec2, or the folder of an HMM model, which gets the novels trigram. The stream
is the utterances of `clean` joined with nothing between them. --every N takes the first Nth of each
speaker's.
"""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
from common import DATA, MODELS, NOVELS_ARPA, emissions, references, report, vocabulary

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.models import GRANITE
from latticework.models.protocol import AcousticModel
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.streaming import LiveStream
from latticework.pipeline.transcription.transcriber import Transcriber

RATE = 16_000
PACKET = 0.02  # seconds; a sound card's usual period
NEAR = 0.4  # seconds; a partial result may time a word so far from where the final does
HOURS = 8
NETWORKS = MODELS | {"granite": GRANITE.name}


def load(model):
    lm = None if model in NETWORKS else NOVELS_ARPA
    return Transcriber.load(TranscriptionOptions(model=NETWORKS.get(model, model), lm=lm))


def utterances(every):
    """{id: samples}."""
    corpus = read_corpus(DATA / "librispeech" / "clean")
    speakers = [list(own) for _, own in itertools.groupby(corpus, lambda item: item.speaker)]
    return {
        item.id: read_audio(item.audio, RATE) for own in speakers for item in own[: -(-len(own) // every)]
    }


def in_real_time(transcriber, samples):
    """Each result as (seconds at which it shows, is final, result), and the seconds of work.

    As in the command, a partial result is asked for whenever no audio is waiting. The clock runs while the
    stream works, and jumps ahead where it would wait for the next packet.
    """
    stream, size, shown = LiveStream(transcriber, RATE), round(PACKET * RATE), []
    clock = work = 0.0

    def timed(call, *arguments):
        nonlocal clock, work
        began = time.perf_counter()
        result = call(*arguments)
        clock, work = clock + time.perf_counter() - began, work + time.perf_counter() - began
        return result

    for end in range(size, len(samples) + size, size):
        clock = max(clock, end / RATE)
        shown += [(clock, True, final) for final in timed(stream.advance, samples[end - size : end])]
        if clock < end / RATE + PACKET:
            guess = timed(stream.partial)
            shown.append((clock, False, guess))
    return shown + [(clock, True, final) for final in timed(stream.finish)], work


def plain(word):
    return "".join(filter(str.isalnum, word.lower()))


def delays(shown):
    """For each final word, seconds from its end until any word shows there, this word, and the final."""
    guesses, found = {}, []
    for clock, is_final, result in shown:
        for word in result.words:
            guesses.setdefault((plain(word.word), word.end), clock)
        for word in result.words if is_final else ():
            some = min(at for (_, end), at in guesses.items() if end > (word.start + word.end) / 2)
            this = min(
                at
                for (text, end), at in guesses.items()
                if text == plain(word.word) and abs(end - word.end) < NEAR
            )
            found.append(np.array([some, this, clock]) - word.end)
    return np.array(found).T


def delay(model, every):
    transcriber, samples = load(model), np.concatenate(list(utterances(every).values()))
    in_real_time(transcriber, samples[: 3 * RATE])
    shown, work = in_real_time(transcriber, samples)
    seconds, limit = len(samples) / RATE, 1.0 if model in NETWORKS else 0.3
    report(f"share of real time, {seconds:.0f} s", f"{work / seconds:.2f}", "0.25", work <= seconds / 4)
    some, this, final = delays(shown)
    for what, values in {"some word shows": some, "the final word shows": this}.items():
        median, high, highest = np.percentile(values, [50, 90, 95])
        in_time = np.mean(values <= limit)
        figure = f"median {median:.2f} s, 90% {high:.2f}, 95% {highest:.2f}; {in_time:.1%} in time"
        report(f"{what}, {len(values)} words", figure, f"90% within {limit} s", high <= limit)
    print("     it is final after: median {:.1f} s, 95% {:.1f}".format(*np.percentile(final, [50, 95])))


def offline_texts(model, transcriber, audio):
    """{how: texts}. Taken one by one, utterances have their true bounds and speakers, as no stream has."""
    decode = transcriber.decoder.decode
    if model not in NETWORKS:
        hmm = transcriber.model.model
        recordings = [hmm.cepstra(samples, RATE) for samples in audio.values()]
        scores = (hmm.scores(cepstra, hmm.unadapted_speaker([cepstra])) for cepstra in recordings)
        return {"unadapted, by utterance": [decode(each).text for each in scores]}
    hear, whole = transcriber.model.emissions, np.concatenate(list(audio.values()))
    return {
        "on the same recording": [decode(hear(whole, RATE).log_probs).text],
        "by utterance": [decode(hear(samples, RATE).log_probs).text for samples in audio.values()],
    }


def errors(model, every):
    transcriber, audio, texts = load(model), utterances(every), references("clean")
    stream = LiveStream(transcriber, RATE, keep_up=False)
    finals = [final for samples in audio.values() for final in stream.advance(samples)] + stream.finish()
    spoken = " ".join(texts[name] for name in audio)
    live = 100 * lw.count_errors(spoken, " ".join(final.text for final in finals), normalize=True).wer
    for how, heard in offline_texts(model, transcriber, audio).items():
        offline = 100 * lw.count_errors(spoken, " ".join(heard), normalize=True).wer
        figure = f"{live:.2f} against {offline:.2f} offline {how}, {live / offline - 1:+.1%}"
        report(f"WER, {len(spoken.split())} words", figure, "within 15%", live <= 1.15 * offline)


class Replay(AcousticModel):
    """Stands in for wav2vec2. A sample's value is the number of a stored frame."""

    sample_rate, stride = 1000, 20

    def __init__(self, log_probs):
        self.vocabulary, self._log_probs = vocabulary("wav2vec2"), log_probs

    def score(self, clips):
        return [self._log_probs[clip[:: self.stride].astype(int)] for clip in clips]


def resident_megabytes():
    with open("/proc/self/statm") as status:  # noqa: PTH123
        return int(status.read().split()[1]) * 4096 / 1e6


def hours(search, live):
    """wav2vec2's emissions of `clean`, over and over, a second at a time, each with a partial result."""
    log_probs = np.concatenate([each.log_probs for each in emissions("wav2vec2", "clean").values()])
    model, lm = Replay(log_probs), lw.NGramLM.load(NOVELS_ARPA)
    if search == "beam":
        decoder = lw.BeamDecoder(model.vocabulary, lm)
    else:
        decoder = lw.GraphDecoder(lw.compile_graph(model.vocabulary, lm))
    seconds = np.arange(len(log_probs) // 50 * 50).reshape(-1, 50)
    if live:
        stream = LiveStream(Transcriber(model, decoder, None, 1), model.sample_rate, keep_up=False)
        chunks = seconds.repeat(model.stride, axis=1).astype(np.float32)
    else:
        stream, chunks = decoder.stream(), log_probs[seconds]
    times, sizes = defaultdict(list), []
    for lap in range(-(-HOURS * 3600 // len(chunks))):
        for chunk in chunks:
            began = time.thread_time()
            stream.advance(chunk)
            stream.partial()
            if not live:
                stream.take()
            times[lap].append(time.thread_time() - began)
        times[lap] = 1e3 * np.median(times[lap])
        sizes.append(resident_megabytes())
    first, last = times[0], times[len(sizes) - 1]
    figure = f"{first:.3f} ms in the first 41 minutes, {last:.3f} in the last"
    report(f"{search}: time for a chunk", figure, "flat", last < 1.5 * first)
    growth = sizes[-1] - sizes[0]
    report(f"{search}: memory between those", f"{growth:+.1f} MB on {sizes[0]:.0f}", "flat", growth < 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["delay", "errors", "hours"])
    parser.add_argument("subject")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--live", action="store_true", help="through endpoints and both passes")
    given = parser.parse_args()
    if given.part == "hours":
        hours(given.subject, given.live)
    else:
        {"delay": delay, "errors": errors}[given.part](given.subject, given.every)
