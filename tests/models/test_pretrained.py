import json
import os
import pickle

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import latticework as lw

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


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scores_are_those_of_transformers_in_the_callers_order(tmp_path, architecture):
    network, features = save_model(tmp_path, architecture)
    model = lw.load_model(tmp_path, device="cpu")
    assert (model.stride, model.vocabulary.blank) == (ARCHITECTURES[architecture][3], 6)
    clips = [fading_noise(length) for length in (16_400, 40_000, 3_000, 38_700)]
    for clip, scores in zip(clips, model.score(clips), strict=True):
        with torch.no_grad():
            logits = network(**features(clip, sampling_rate=16000, return_tensors="pt")).logits
        np.testing.assert_allclose(scores, logits[0].log_softmax(-1), atol=1e-3)


def test_the_blank_is_the_tokenizers_pad_token(tmp_path):
    network, _ = save_model(tmp_path)
    network.config.pad_token_id = 0
    network.config.save_pretrained(tmp_path)
    assert lw.load_model(tmp_path).vocabulary.blank == TOKENS.index("<pad>")


def test_a_load_asks_the_hub_for_no_conversion_and_leaves_no_setting(tmp_path, monkeypatch):
    save_model(tmp_path)
    load, seen = transformers.AutoModelForCTC.from_pretrained, []

    def spy(*arguments, **options):
        seen.append(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))
        return load(*arguments, **options)

    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(transformers.AutoModelForCTC, "from_pretrained", spy)
    lw.load_model(tmp_path)
    assert seen == ["1"]
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ


def test_a_full_gpu_is_explained(tmp_path, monkeypatch):
    network, _ = save_model(tmp_path)
    model = lw.load_model(tmp_path)

    def run_out(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(type(network), "forward", run_out)
    with pytest.raises(lw.LatticeworkError, match="--device cpu"):
        model.score([fading_noise(8000)])


def test_a_chinese_tokenizer_with_specials_and_spare_entries(tmp_path):
    save_model(tmp_path)
    vocabulary = lw.load_model(tmp_path).vocabulary
    assert vocabulary.tokens == ("<s>", "</s>", "<unk>", "|", "你", "好", "<pad>")
    assert vocabulary.text([0, 4, 2, 3, 5, 1]) == "你好"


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
