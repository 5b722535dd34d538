import json
import pickle

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import latticework as lw
from latticework.models.hf.cpu_layers import Int8Linear
from latticework.nn.hardware import Hardware

TOKENS = ["<s>", "</s>", "<unk>", "_", "你", "好", "<pad>"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
WAVE = {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2, **SIZES}
RAW, MASKED = (
    transformers.Wav2Vec2FeatureExtractor(),
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True),
)
STABLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
ARCHITECTURES = {
    "base": ("wav2vec2", WAVE | {"conv_bias": True}, RAW, 320),
    "large": ("wav2vec2", WAVE | STABLE, MASKED, 320),
    "adapter": ("wav2vec2", WAVE | STABLE | {"add_adapter": True, "num_adapter_layers": 1}, MASKED, 640),
    "hubert": ("hubert", WAVE, RAW, 320),
    "data2vec": ("data2vec-audio", WAVE, MASKED, 320),
    "wavlm": ("wavlm", WAVE, MASKED, 320),
    "bert": ("wav2vec2-bert", SIZES, transformers.SeamlessM4TFeatureExtractor(), 320),
    "parakeet": (
        "parakeet_ctc",
        {"encoder_config": SIZES | {"num_key_value_heads": 2, "subsampling_conv_channels": 8}},
        transformers.ParakeetFeatureExtractor(),
        1280,
    ),
}


def fading_noise(length):
    return (np.random.default_rng(length).normal(0.5, 1, length) * np.linspace(0.2, 0.05, length)).astype(
        "f4"
    )


def save_model(folder, architecture="base"):
    """A tiny network with random weights, whose tokenizer has two entries more than it has columns."""
    kind, settings, features, _ = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(TOKENS), pad_token_id=6, **settings)
    network = transformers.AutoModelForCTC.from_config(config).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    features.save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate([*TOKENS, "x", "y"])}
    if architecture == "parakeet":
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
        transformers.TokenizersBackend(tokenizer_object=backend).save_pretrained(folder)
    else:
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
        transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", word_delimiter_token="_").save_pretrained(
            folder
        )
    return network, features


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.1)])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scores_are_those_of_transformers_in_the_callers_order(tmp_path, architecture, precision, tolerance):
    network, features = save_model(tmp_path, architecture)
    model = lw.load_model(tmp_path, device="cpu", precision=precision)
    assert (model.stride, model.vocabulary.blank) == (ARCHITECTURES[architecture][3], 6)
    clips = [fading_noise(length) for length in (16_400, 40_000, 3_000, 38_700)]
    for clip, scores in zip(clips, model.score(clips), strict=True):
        with torch.no_grad():
            logits = network(**features(clip, sampling_rate=16000, return_tensors="pt")).logits
        np.testing.assert_allclose(scores, logits[0].log_softmax(-1), atol=tolerance)


@pytest.mark.parametrize("architecture", ["base", "large", "parakeet"])
def test_the_bfloat16_path_of_a_gpu(tmp_path, monkeypatch, architecture):
    network, features = save_model(tmp_path, architecture)
    monkeypatch.setattr(Hardware, "of", lambda *_, **__: Hardware(bfloat16=True))
    clip = fading_noise(8000)
    expected = network(**features(clip, sampling_rate=16000, return_tensors="pt")).logits[0].log_softmax(-1)
    np.testing.assert_allclose(
        lw.load_model(tmp_path, device="cpu").score([clip])[0], expected.detach(), atol=0.1
    )


def test_a_chinese_tokenizer_with_specials_and_spare_entries(tmp_path):
    save_model(tmp_path)
    vocabulary = lw.load_model(tmp_path).vocabulary
    assert vocabulary.tokens == ("<s>", "</s>", "<unk>", "|", "你", "好", "<pad>")
    assert vocabulary.text([0, 4, 2, 3, 5, 1]) == "你好"


@pytest.mark.skipif(not Hardware.of(torch.device("cpu"), False).int8, reason="needs 8-bit dot products")
def test_one_loud_frame_does_not_coarsen_the_others():
    torch.manual_seed(0)
    weight, bias, frames = torch.randn(48, 256), torch.randn(48), torch.randn(5, 256)
    frames[0] *= 1000
    frames[1] = 0
    error = Int8Linear(weight, bias)(frames) - torch.nn.functional.linear(frames, weight, bias)
    assert error[1].abs().max() < 1e-6
    assert error[2:].std() < 0.02 * 16  # the outputs' deviation is sqrt(256)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_bin_weights_load_but_never_run_code(tmp_path):
    network, _ = save_model(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    assert lw.load_model(tmp_path).stride == 320
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(MakesAFolder(tmp_path / "ran"), protocol=2))
    with pytest.raises(lw.LatticeworkError, match="does not load"):
        lw.load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_models_own_code_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "new", "auto_map": {"AutoConfig": "own.Config"}})
    )
    (tmp_path / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    with pytest.raises(lw.LatticeworkError, match="custom code"):
        lw.load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_model_with_no_output_layer_is_refused(tmp_path):
    network, _ = save_model(tmp_path)
    network.wav2vec2.save_pretrained(tmp_path)
    with pytest.raises(lw.LatticeworkError, match="lm_head"):
        lw.load_model(tmp_path)


def test_a_model_of_another_kind_is_refused(tmp_path):
    transformers.WhisperConfig().save_pretrained(tmp_path)
    with pytest.raises(lw.LatticeworkError, match="whisper model, not a CTC model"):
        lw.load_model(tmp_path)
