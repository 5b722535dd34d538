"""Our graphs against transformers' own networks."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import latticework as lw
from latticework.models import GRANITE, WAV2VEC2
from latticework.models.hf.ctc import read_vocabulary, torch_network
from latticework.models.hub import download
from latticework.models.onnx.granite import Granite
from latticework.models.onnx.parakeet import Parakeet
from latticework.models.onnx.wav2vec2 import Wav2Vec2

pytestmark = pytest.mark.usefixtures("one_thread")
SIZES = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
CONFORMER = SIZES | {"num_key_value_heads": 2}
TINY = {
    Granite: (
        "granite_speech5_ctc",
        {"encoder_config": CONFORMER | {"head_dim": 16, "context_size": 16, "vocab_size": 5}},
    ),
    Parakeet: ("parakeet_ctc", {"encoder_config": CONFORMER | {"subsampling_conv_channels": 8}}),
    Wav2Vec2: (
        "wav2vec2",
        SIZES | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2},
    ),
}


def fading_noise(length):
    noise = np.random.default_rng(length).normal(0, 1, length)
    return (noise * np.linspace(0.2, 0.05, length)).astype("f4")


def save_tiny(family, folder):
    kind, settings = TINY[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=5, pad_token_id=0, **settings)
    network = transformers.AutoModelForCTC.from_config(config).eval()
    for tensor in filter(torch.is_floating_point, [*network.parameters(), *network.buffers()]):
        tensor.data += 0.1 * torch.randn_like(tensor) * (tensor.requires_grad or len(tensor) != 16)
    network.save_pretrained(folder)
    weights = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.clone()
        for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items()
    }
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tokens = {token: index for index, token in enumerate(["<pad>", "▁a", "▁B", "c", "."])}
    (folder / family.tokenizer_file).write_text(json.dumps(tokens))


@pytest.mark.parametrize("family", TINY)
def test_a_random_network_gives_transformers_scores(family, tmp_path):
    save_tiny(family, tmp_path)
    model, oracle = family(str(tmp_path), "cpu"), torch_network(tmp_path, "cpu")
    # Less than a block of attention, whole blocks, and a last block that is not full.
    for clip in map(fading_noise, (1_600, 9_000, 40_960, 50_001)):
        expected = oracle(model.torch_inputs(clip))
        np.testing.assert_allclose(model.run_graph(clip), expected, atol=2e-3)
        assert abs(len(expected) - len(clip) / model.stride) <= 1.25


def test_parakeets_features_are_those_of_transformers(tmp_path):
    save_tiny(Parakeet, tmp_path)
    model, clip = Parakeet(str(tmp_path), "cpu"), fading_noise(20_000)
    made = transformers.ParakeetFeatureExtractor()(clip, sampling_rate=16000, return_tensors="np")
    expected = made["input_features"][0, : made["attention_mask"].sum()]
    np.testing.assert_allclose(model.features(clip), expected, atol=2e-3)


def test_parakeet_scores_a_clip_that_is_longer_than_its_table_of_offsets(tmp_path):
    save_tiny(Parakeet, tmp_path)
    [scores] = Parakeet(str(tmp_path), "cpu").score([fading_noise(400 * Parakeet.stride)])
    assert scores.shape == (400, 5)


def test_granites_features_follow_their_definition(tmp_path):
    save_tiny(Granite, tmp_path)
    clip, window = fading_noise(16_000), torch.hann_window(400)
    power = torch.stft(torch.from_numpy(clip), 512, 160, 400, window, return_complex=True).abs().T ** 2
    filters = transformers.audio_utils.mel_filter_bank(257, 80, 0, 8000, 16000, mel_scale="htk")
    bands = np.log10(np.maximum(power.numpy()[:100] @ filters, 1e-10))
    bands = np.maximum(bands, bands.max() - 8) / 4 + 1
    features = Granite(str(tmp_path), "cpu").features(clip).reshape(100, 2, 80)
    np.testing.assert_allclose(features[:, 0], bands, atol=1e-4)
    np.testing.assert_allclose(features[1:-1, 1], np.gradient(bands, axis=0)[1:-1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("published", [GRANITE, WAV2VEC2], ids=["granite", "wav2vec2"])
def test_the_published_network_in_8_bits_is_close_to_float32(published, example):
    model, clip = lw.load_model(published.name, device="cpu"), example.samples[:55_000]
    expected = torch_network(download(published, []), "cpu")(model.torch_inputs(clip))
    [scores] = model.score([clip])
    texts = [lw.greedy_decode(each, model.vocabulary).text for each in (expected, scores)]
    assert lw.count_errors(*texts).wer == 0 < len(texts[0].split())
    divergences = (np.exp(expected) * (expected - scores)).sum(axis=1)
    assert np.quantile(divergences, 0.9) < 0.03


@pytest.mark.slow
def test_graphs_that_were_compiled_through_transformers_still_fit(model):
    config = transformers.AutoConfig.from_pretrained(WAV2VEC2.name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(WAV2VEC2.name)
    assert model.fingerprint == read_vocabulary(config, tokenizer).fingerprint


def test_damaged_weights_are_named(tmp_path):
    save_tiny(Granite, tmp_path)
    (tmp_path / "model.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(lw.FileError, match="damaged"):
        lw.load_model(tmp_path, device="cpu")


@pytest.mark.parametrize("file", ["network.onnx", "network.weights", "network.tokens", "seals.json"])
@pytest.mark.parametrize("damage", ["zeros", "cut", "gone"])
def test_a_damaged_graph_is_built_again(file, damage, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("latticework.models.onnx.store._BLOCK_BYTES", 4096)  # so that the weights are large
    save_tiny(Wav2Vec2, tmp_path)
    clip = fading_noise(4000)
    expected = Wav2Vec2(str(tmp_path), "cpu").score([clip])
    [path] = (tmp_path / "cache").rglob(file)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content) * (damage == "zeros"), b"\0"))
    if damage == "gone":
        path.unlink()
    np.testing.assert_array_equal(Wav2Vec2(str(tmp_path), "cpu").score([clip]), expected)
