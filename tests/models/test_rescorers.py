"""Whisper and a model's own decoder, alone and from `transcribe`."""

import json

import numpy as np
import pytest
import torch
import transformers
from media import write_audio

import latticework as lw
from latticework.models.conformer import save_conformer
from latticework.models.rescorer import load_judge
from latticework.nn.conformer import Conformer, Shape
from latticework.search.attention_tree import token_tree

WHISPER = "openai/whisper-tiny"


def test_each_step_of_the_tree_sees_its_own_last_tokens():
    rng = np.random.default_rng(0)
    for _ in range(50):
        sequences = [rng.integers(0, 2, rng.integers(0, 12)).tolist() for _ in range(6)]
        tree = token_tree([7, 8], sequences, 9)
        for number, (sequence, steps) in enumerate(zip(sequences, tree.steps, strict=True)):
            assert tree.targets[steps].tolist() == [*sequence, 9]
            for done, node in enumerate(tree.nodes[steps]):
                seen, past = tree.tokens[tree.visible[node]].tolist(), [7, 8, *sequence[:done]]
                assert seen == past if number == 0 else seen[-4:] == past[-4:]


def test_the_tree_grows_with_the_choices_and_not_with_their_combinations():
    sequences = [[10 * i + (i % 10 == 3 and n >> i // 10 & 1) for i in range(60)] for n in range(64)]
    assert len(token_tree([0], sequences, 1).tokens) == 1 + 60 + 6 * 4


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.1)])
def test_whisper_scores_are_those_of_transformers(example, precision, tolerance):
    clip = np.pad(example.samples[:48000], (0, 26 * 16000))  # long enough to keep every frame
    texts = ["THE KEEPER CLIMBED THE STAIRS", "THE KEEPER CLIMBED THE STARS", "THE KEEPER", "A STAIR", ""]
    network = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER, language="en", task="transcribe")
    expected = []
    with torch.inference_mode():
        memory = network.model.encoder(
            processor(clip, sampling_rate=16000, return_tensors="pt").input_features
        )
        for text in texts:
            tokens = torch.tensor(processor.tokenizer(f" {text.lower()}".rstrip()).input_ids)
            scores = (
                network(encoder_outputs=memory, decoder_input_ids=tokens[None, :-1]).logits[0].log_softmax(1)
            )
            expected.append(scores[3:].gather(1, tokens[4:, None]).sum())
    found = load_judge(WHISPER, precision=precision).score_texts(clip, texts)
    np.testing.assert_allclose(found, expected, rtol=tolerance)


@pytest.mark.slow
def test_whisper_leaves_spaces_case_and_punctuation_to_the_first_pass(example):
    texts = ["THE KEEP ER CLIMBED", "THE SLEEPER CLIMBED", "THE KEEPER CLIMBED", "The keeper, climbed."]
    spaced, wrong, right, printed = load_judge(WHISPER).score_texts(example.samples[:24000], texts)
    assert spaced == right == printed != wrong


@pytest.mark.slow
@pytest.mark.parametrize(("text", "language"), [("the keeper", "en"), ("守塔人", "zh"), ("灯台の人", "ja")])
def test_the_texts_script_names_the_language(example, monkeypatch, text, language):
    rescorer, asked = load_judge(WHISPER), []
    prompt = rescorer._network.prompt
    monkeypatch.setattr(rescorer._network, "prompt", lambda code: asked.append(code) or prompt(code))
    rescorer.score_texts(example.samples[:48000], [text])
    assert set(asked) == {language, "en"}


@pytest.mark.slow
def test_whisper_has_no_opinion_on_more_than_it_can_read(example):
    assert load_judge(WHISPER).score_texts(example.samples, ["a " * 500, "b"]).tolist() == [0, 0]


@pytest.mark.slow
def test_whisper_mends_what_noise_has_broken(cli, example, model_name, tmp_path):
    noisy = example.samples + np.random.default_rng(0).normal(
        0, 0.5 * example.samples.std(), len(example.samples)
    )
    path = write_audio(tmp_path / "noisy.wav", np.tile(noisy, 3).astype(np.float32))
    plain = lw.transcribe(path, model_name)
    run = cli(
        "transcribe", path, "--model", model_name, "--rescore", WHISPER, "--nbest", 3, "--format", "json"
    )
    result = json.loads(run.out)
    spoken = " ".join([example.spoken] * 3)
    assert lw.count_errors(spoken, result["text"]).wer < lw.count_errors(spoken, plain.text).wer
    assert len(result["nbest"]) == 3 and result["nbest"][0]["text"] == result["text"]
    assert result["words"][0]["start"] == pytest.approx(plain.words[0].start, abs=1e-3)
    assert result["words"][-1]["end"] == pytest.approx(plain.words[-1].end, abs=0.05)


def save_random_model(folder, decoder_depth):
    torch.manual_seed(0)
    network = Conformer(
        Shape(bands=40, tokens=5, subsampling=4, width=96, depth=1, decoder_depth=decoder_depth)
    )
    save_conformer(
        network, lw.Vocabulary(["<blank>", "|", "a", "b", "中"]), 8000, folder, longest_seconds=0.5
    )
    return folder


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("own"), decoder_depth=1)


@pytest.fixture(scope="module")
def clip(example):
    return example.samples[8000:14400:2].copy()


def test_the_search_steps_to_the_scores_of_whole_texts(own, clip):
    predictor = load_judge(own).predictor(clip)
    total = np.zeros(1)
    for parents, tokens in np.array([([0, 0], [2, 3]), ([1, 0], [4, 1]), ([1, 0], [3, 2])]):
        total = total[parents] + predictor.scores()[parents, tokens]
        predictor.extend(parents, tokens)
    total += predictor.scores()[:, 0]
    expected = load_judge(own).score_texts(clip, ["A B", "b中a", "a bz"])
    np.testing.assert_allclose([*total, total[0] - 10], expected, atol=1e-4)


@pytest.mark.slow
def test_a_decoder_is_used_by_default_and_rescores_a_guided_search(own, clip):
    def best(**options):
        return lw.transcribe(clip, own, sample_rate=8000, nbest=3, **options).alternatives

    assert len({best(decoding=name) for name in ("ctc", "attention", "rescore", "joint")}) == 4
    assert best() == best(decoding="joint")
    assert best(hotwords=["ab"]) == best(hotwords=["ab"], decoding="rescore")
    assert best(decoding="ctc", rescore=own) == best(decoding="rescore")


@pytest.mark.slow
@pytest.mark.parametrize("decoding", ["attention", "rescore", "joint"])
def test_long_short_and_silent_audio(own, example, decoding):
    for samples in np.zeros(0), np.zeros(50), np.zeros(16000):
        assert lw.transcribe(samples, own, sample_rate=8000, decoding=decoding).text == ""
    words = lw.transcribe(example.samples[:48000], own, sample_rate=16000, decoding=decoding).words
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times) and all(0 <= time <= 3 for time in times)
    assert decoding == "attention" or times[-1] > 2.5


def test_wrong_options_are_named(cli, own, example, model_name, tmp_path):
    (tmp_path / "words.txt").write_text("ab")
    for options, status, message in [
        ([model_name, "--decoding", "joint"], 2, "--attention-weight"),
        ([own, "--decoding", "joint", "--hotwords", tmp_path / "words.txt"], 2, "joint decoding takes no"),
        ([own, "--rescore-weight", 2], 2, "needs a model to rescore"),
        ([own, "--rescore", model_name], 1, "no attention decoder"),
        ([own, "--rescore", save_random_model(tmp_path, decoder_depth=0)], 1, "no attention decoder"),
    ]:
        run = cli("transcribe", example.audio, "--model", *options)
        assert (run.status, run.out) == (status, "") and message in run.err


@pytest.mark.parametrize("options", [{"decoding": "best"}, {"rescore": 3}, {"nbest": 0}])
def test_wrong_arguments_are_refused(own, clip, options):
    with pytest.raises(lw.LatticeworkError):
        lw.transcribe(clip, own, sample_rate=8000, **options)


def test_a_copy_of_whisper_without_its_tokenizer_is_refused(tmp_path):
    heads = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    config = transformers.WhisperConfig(d_model=8, encoder_layers=1, decoder_layers=1, **heads)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(tmp_path)
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path)
    with pytest.raises(lw.LatticeworkError, match=r"tokenizer"):
        load_judge(tmp_path)
