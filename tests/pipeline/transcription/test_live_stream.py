"""The object that is fed samples."""

import itertools

import numpy as np
import pytest
from tone_model import RATE, ToneModel, pcm, say
from toy_speech import sentence, speak, write_corpus
from tracing import traced_memory

import latticework as lw
from latticework.graph.grammar import phrase_grammar
from latticework.pipeline.transcription.streaming import sliding, stream

SCRIPT = (0.5, "the keeper", 2.0, "lit the", 0.2, "lamp", 12.0, "storm")
TEXTS = ["the keeper", "lit the lamp", "storm"]


def run(live, samples, cuts=(), partials=None):
    finals = []
    for chunk in np.split(samples, cuts):
        finals += live.advance(chunk)
        if partials is not None:
            partials.append(live.partial())
    return finals + live.finish()


def tones(rate=RATE, **options):
    return stream(ToneModel(), sample_rate=rate, keep_up=False, **options)


def every(size, samples):
    return range(size, len(samples), size)


def words_of(finals):
    return [word for final in finals for word in final.words]


def test_pauses_end_utterances_whose_words_have_the_times_of_the_whole_recording():
    samples = say(*SCRIPT)
    finals, whole = run(tones(), samples), lw.transcribe(samples, ToneModel(), sample_rate=RATE)
    assert [final.text for final in finals] == TEXTS
    times = [[(word.start, word.end) for word in words] for words in (words_of(finals), whole.words)]
    assert np.allclose(*times, atol=0.011)
    assert finals[-1].duration == len(samples) / RATE


@pytest.mark.parametrize("rate", [16000, 44100])
def test_neither_the_cuts_nor_partial_results_change_the_finals(rate):
    samples, rng = say(*SCRIPT, rate=rate), np.random.default_rng(0)
    whole = run(tones(rate), samples)
    assert [final.text for final in whole] == TEXTS
    cuts = np.sort([0, 0, 1, 2, 3, *rng.integers(len(samples), size=200)])
    assert run(tones(rate), samples, cuts, partials=[]) == whole


def test_pcm_and_channels_in_chunks_of_fewer_samples_than_channels():
    stereo = np.stack([pcm(say("ab"))] * 2, axis=1)
    assert run(tones(), stereo, range(1, 900)) == run(tones(), stereo[:, 0] / 32768)


def test_a_word_shows_soon_and_its_final_comes_without_more_speech():
    live, samples = tones(), say(1.0, "keeper", 0.1)
    assert live.advance(samples) == []
    [word] = live.partial().words
    assert word.word == "keeper" and word.start == pytest.approx(1.0, abs=0.1)
    assert live.partial(preview=False).words == (word,), "a preview is never taken back"
    assert [final.text for final in live.advance(say(1.5))] == ["keeper"]
    assert live.partial().words == () and live.finish() == []


@pytest.mark.parametrize("unit", ["ab cde f ", "你好", "abc"], ids=["words", "chinese", "one endless word"])
def test_speech_with_no_pause_gives_finals_that_lose_and_repeat_nothing(unit):
    text = (unit * (600 // len(unit))).strip()
    finals = run(tones(), say(text))
    assert np.diff([0, *(final.duration for final in finals)]).max() < 21
    assert "".join(final.text for final in finals).replace(" ", "") == text.replace(" ", "")
    assert all(a.end <= b.start for a, b in itertools.pairwise(words_of(finals)))
    if " " in unit:
        assert " ".join(final.text for final in finals) == text


@pytest.mark.parametrize("lag", [-9, -5, 5, 9])
def test_a_cut_doubles_and_splits_no_word_where_windows_disagree_on_the_time(lag):
    class Unsteady(ToneModel):
        """In the long windows of the second pass, it is late or early, and more so in the later half."""

        def _log_probs(self, frames):
            places = np.arange(len(frames))
            shifts = np.rint(lag + 4 * places / len(frames)).astype(int) * (len(frames) > 200)
            return super()._log_probs(frames)[(places - shifts).clip(0, len(frames) - 1)]

    text = " ".join(["abc de fghi jk"] * 40)
    finals = run(stream(Unsteady(), sample_rate=RATE, keep_up=False), say(0.5, text, 0.5))
    assert " ".join(final.text for final in finals) == text


@pytest.mark.parametrize("script", [(10.0,), ("ab cd " * 14,)], ids=["silence", "speech"])
def test_memory_and_windows_do_not_grow(script):
    model, samples, sizes = ToneModel(), say(*script), []
    live = stream(model, sample_rate=RATE, keep_up=False)
    live.advance(np.tile(samples, 3))
    with traced_memory() as memory:
        for _ in range(24):
            live.advance(samples)
            sizes.append(memory.now())
    assert max(sizes[12:]) < 1.5 * max(sizes[:12]) < 6e6
    assert max(model.heard) < 25 * RATE


def test_steps_grow_on_a_slow_machine_and_shrink_again(monkeypatch):
    model, clock, cost = ToneModel(), [0.0], [1.0]

    def perf_counter():
        return clock[0] + cost[0] * len(model.heard)

    monkeypatch.setattr(sliding, "time", type("Clock", (), {"perf_counter": perf_counter}))
    live, text = stream(model, sample_rate=RATE), "ab cd ef " * 40 + "g"
    finals = live.advance(say(text))
    assert len(model.heard) * cost[0] < 0.7 * len(say(text)) / RATE
    assert " ".join(final.text for final in finals + live.advance(say(8.0))) == text
    cost[0] = 0
    live.advance(say(60.0))
    model.heard.clear()
    live.advance(say(7.2))
    assert len(model.heard) == 10


def test_hotwords_a_language_model_and_a_graph_reach_both_passes():
    class Doubtful(ToneModel):
        def _log_probs(self, frames):
            log_probs, (a, u) = super()._log_probs(frames), map(self.vocabulary.tokens.index, "au")
            log_probs[log_probs[:, a] == 0, u] = -0.3
            log_probs[1:][(log_probs[1:, a] == 0) & (log_probs[:-1, a] == 0)] = -25.0 * np.arange(30).clip(
                0, 1
            )
            return log_probs

    lm, samples = lw.NGramLM.train(["the cut", "cut the cut"]), say("the cat", 0.5)
    graph = lw.compile_graph(Doubtful.vocabulary, lm)
    for options, text in [
        ({}, "cat"),
        ({"hotwords": ["cut"]}, "cut"),
        ({"lm": lm}, "cut"),
        ({"graph": graph}, "cut"),
    ]:
        partials = []
        [final] = run(stream(Doubtful(), sample_rate=RATE, **options), samples, partials=partials)
        assert partials[-1].text == final.text == f"the {text}"


def test_a_grammar_gives_a_sentence_for_each_utterance_and_none_for_silence():
    graph = lw.compile_graph(ToneModel.vocabulary, phrase_grammar(["lamp on", "lamp off now"]))
    samples = say(7.0, "lamp on", 1.0, "lamp off", 1.8, "now", 9.0, "lamp on", 3.0)
    assert [final.text for final in run(tones(graph=graph), samples)] == [
        "lamp on",
        "lamp off now",
        "lamp on",
    ]


def test_a_refused_chunk_loses_nothing_and_a_finished_stream_takes_no_more():
    live, samples = tones(), say("lamp")
    live.advance(samples[:5000])
    for chunk, cause in [
        ([np.nan], "NaN"),
        (np.zeros((2, 800)), "channels"),
        (b"\0\0", "array"),
        ("a.wav", "array"),
    ]:
        with pytest.raises(lw.LatticeworkError, match=cause):
            live.advance(chunk)
    assert [final.text for final in run(live, samples[5000:])] == ["lamp"]
    assert live.finish() == [] and live.partial().text == ""
    with pytest.raises(lw.LatticeworkError, match="finished"):
        live.advance(samples)
    with pytest.raises(lw.LatticeworkError, match="Hz"):
        tones(16)


@pytest.mark.parametrize("length", [0, 1, 399, 5000])
def test_next_to_no_audio(length):
    assert run(tones(8000), np.zeros(length), partials=[]) == []


@pytest.mark.slow
def test_a_real_network(model, example):
    partials, samples = [], example.samples
    live = stream(model, sample_rate=RATE, keep_up=False)
    finals = run(live, samples, every(len(samples) // 3, samples), partials)
    assert " ".join(final.text for final in finals) == example.spoken
    assert partials[0].text.startswith("THE KEEPER CLIMBED THE STAIRS")


def test_an_hmm_model(tmp_path):
    write_corpus(tmp_path / "corpus", 26)
    lw.train_hmm(tmp_path / "corpus", tmp_path / "model", stage="tri")
    rng = np.random.default_rng(0)
    said = [sentence(rng, length) for length in (4, 90, 3)]
    parts = [part for words in said for part in (speak(words, rng)[0], rng.normal(0, 0.003, 7 * RATE))]
    samples, partials = np.concatenate(parts), []
    finals = run(stream(tmp_path / "model", sample_rate=RATE), samples, every(800, samples), partials)
    assert finals == run(stream(tmp_path / "model", sample_rate=RATE), samples)
    texts = [final.text.lower() for final in finals]
    assert (texts[0], texts[-1]) == (" ".join(said[0]), " ".join(said[-1])) and len(texts) > 3
    assert lw.count_errors(" ".join(itertools.chain(*said)), " ".join(texts)).wer < 0.03

    def delay(word):
        shows = (p for p in partials if any(w.word == word.word and w.end > word.start for w in p.words))
        return next(shows).duration - word.end

    assert max(map(delay, finals[0].words)) < 0.3
    assert run(stream(tmp_path / "model", sample_rate=RATE), np.zeros(100), partials=[]) == []
