"""Whisper as the model of `transcribe`, and noticing a language that a model does not know."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from media import write_audio

import latticework as lw
from latticework.io.audio import read_audio
from latticework.models.whisper import model as whisper_model
from latticework.models.whisper import search
from latticework.models.whisper.network import Network
from latticework.pipeline.transcription import foreign
from latticework.pipeline.transcription.options import TranscriptionOptions

TINY = "openai/whisper-tiny"
MANDARIN = Path(__file__).parents[1] / "mandarin.opus"  # our own sentence, spoken by eSpeak NG


def test_the_language_picks_the_default_model():
    usual = TranscriptionOptions().model
    assert TranscriptionOptions(language="pt-BR").model == usual
    assert TranscriptionOptions(language="zh-TW").model == "openai/whisper-small"
    assert TranscriptionOptions(language="ko", model=TINY).model == TINY


def test_token_edges_are_the_best_of_all():
    rng = np.random.default_rng(0)
    for attention in rng.random((20, 3, 6)):

        def total(edges, attention=attention):
            return sum(
                np.sqrt(row[a:b]).sum()
                for row, (a, b) in zip(attention, itertools.pairwise(edges), strict=True)
            )

        every = [(*edges, 6) for edges in itertools.combinations_with_replacement(range(7), 3)]
        assert total(search.token_edges(attention)) == pytest.approx(max(map(total, every)))


def test_a_loop_is_cut_back_to_one_round():
    assert search._repeated((1, 2, *(3, 4, 5) * 8)) == 21
    assert search._repeated((1, 2, *(3, 4, 5) * 3)) == search._repeated(tuple(range(99))) == 0


@pytest.mark.slow
def test_features_are_those_of_transformers(example):
    import transformers

    expected = transformers.WhisperFeatureExtractor()(example.samples, sampling_rate=16000).input_features[0]
    np.testing.assert_allclose(Network(TINY, "cpu", "auto").features(example.samples), expected.T, atol=2e-3)


@pytest.mark.slow
def test_sentences_amid_silence_and_noise_are_written_once_and_timed(cli, example, model, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 48000) * np.hanning(48000)
    first = np.concatenate([example.samples, np.zeros(16000), noise, np.zeros(20 * 16000)])
    path = write_audio(tmp_path / "twice.wav", np.concatenate([first, example.samples]))
    result = json.loads(cli("transcribe", path, "--model", TINY, "--format", "json").out)
    assert lw.count_errors(f"{example.text} {example.text}", result["text"], normalize=True).wer < 0.05
    lamp = next(word for word in lw.transcribe(example.audio, model).words if word.word == "LAMP")
    found = [word for word in result["words"] if word["word"].startswith("lamp")]
    assert [word["start"] for word in found] == pytest.approx(
        [lamp.start, lamp.start + len(first) / 16000], abs=0.3
    )
    assert all(0.3 < word["confidence"] <= 1 for word in found)
    for samples in noise, np.zeros(0), np.zeros(100), np.zeros(16000):
        assert lw.transcribe(samples, TINY, sample_rate=16000, language="zh").text == ""


@pytest.mark.slow
def test_a_skipped_sentence_is_heard_again(example, monkeypatch):
    whisper = lw.load_model(TINY)
    write = whisper.write

    def skipping(clip, language):
        written = write(clip, language)
        return written._replace(words=written.words[:7]) if len(clip) == len(example.samples) else written

    monkeypatch.setattr(whisper, "write", skipping)
    found = lw.transcribe(example.audio, whisper, language="en")
    assert lw.count_errors(example.text, found.text, normalize=True).wer < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tag", "text"),
    [("zh", "银行在河的北边，我们下午三点出发。"), ("zh-TW", "銀行在河的北邊，我們下午三點出發。")],
)
def test_mandarin_is_in_the_script_asked_for_and_timed_by_its_aligner(tag, text, monkeypatch):
    """The smallest Whisper makes little of a synthetic voice, so its draft is given."""

    def draft(network, listening, prompt):
        tokens = network.encode("銀行在河的北邊,我们下午三点出发")
        attention = np.eye(len(tokens)).repeat(listening.frames // len(tokens), axis=1)
        return search.Draft(0, tuple(tokens), (0,) * len(tokens), tuple(attention))

    monkeypatch.setattr(whisper_model, "best_draft", draft)
    found = lw.transcribe(MANDARIN, TINY, language=tag)
    assert found.text == text == "".join(word.word for word in found.words)
    assert [found.words[index].start for index in (0, 7)] == pytest.approx([0.35, 2.64], abs=0.1)


@pytest.mark.slow
def test_what_a_model_cannot_do_is_refused_before_the_audio_is_read(cli, model_name, tmp_path):
    (audio := tmp_path / "unread.wav").write_text("not audio")
    (words := tmp_path / "words.txt").write_text("keeper")
    for arguments, message in [
        (["--language", "korean"], "ko (Korean)"),
        (["--model", model_name, "--language", "zh"], "cannot write Mandarin"),
        (["--model", TINY, "--language", "yue"], "cannot write Cantonese"),
        (["--model", TINY, "--hotwords", words], "--hotwords guides a search"),
        (["--model", TINY, "--lm-text", words], "--lm-text guides a search"),
    ]:
        run = cli("transcribe", audio, *arguments)
        assert (run.status, run.out) == (2, "") and message in run.err
    assert "cannot stream" in cli("transcribe", MANDARIN, "--model", TINY, "--stream").err
    assert "has no scores for frames" in cli("align", MANDARIN, words, "--model", TINY).err


@pytest.mark.slow
def test_a_language_that_the_model_lacks_is_noticed(cli, example, monkeypatch):
    run = cli("transcribe", MANDARIN)
    assert (run.status, run.out) == (1, "") and "--language zh" in run.err

    monkeypatch.setattr(
        foreign, "identifier", lambda: pytest.fail("clear speech and noise need no second model")
    )
    noise = np.random.default_rng(0).normal(0, 0.05, 48000) * np.hanning(48000)
    assert lw.transcribe(np.append(noise, example.samples[:64000]), sample_rate=16000).words
    assert lw.transcribe(read_audio(MANDARIN, 16000), sample_rate=16000, language="ja").duration > 3
