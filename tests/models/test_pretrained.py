import json
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

import latticework as lw

pytestmark = pytest.mark.usefixtures("one_thread")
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
    "conformer": ("wav2vec2-conformer", WAVE, MASKED, 320),
    "unispeech": ("unispeech", WAVE, RAW, 320),
    "unispeech-sat": ("unispeech-sat", WAVE, RAW, 320),
    "sew": ("sew", WAVE | {"conv_dim": [16] * 13}, RAW, 320),
    "sew-d": ("sew-d", WAVE | {"conv_dim": [16] * 13}, RAW, 320),
    "omni": (
        "omniasr_ctc",
        {"audio_config": WAVE, "blank_token_id": 6},
        transformers.OmniASRFeatureExtractor(),
        320,
    ),
    "lasr": (
        "lasr_ctc",
        {"encoder_config": SIZES | {"num_key_value_heads": 2, "subsampling_conv_channels": 8}},
        transformers.LasrFeatureExtractor(),
        640,
    ),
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


def save_model(folder, architecture="base", **more):
    """A tiny network with random weights, whose tokenizer has two entries more than it has columns."""
    kind, settings, features, _ = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(TOKENS), pad_token_id=6, **settings | more
    )
    network = transformers.AutoModelForCTC.from_config(config).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    features.save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate([*TOKENS, "x", "y"])}
    if architecture in ("parakeet", "lasr", "omni"):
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
    assert_transcribes_and_aligns(model)


def assert_transcribes_and_aligns(model):
    clip = fading_noise(40_000)
    heard = lw.transcribe(clip, model, sample_rate=16000)
    assert heard.duration == 2.5
    assert set(heard.text) <= {*model.vocabulary.alphabet, " "}
    aligned = lw.align(clip, "你好", model, sample_rate=16000, trust_text=True)
    assert [word.word for _, end, word in aligned.timed_words() if 0 < end <= 2.5] == ["你", "好"]
    assert lw.transcribe(clip[:500], model, sample_rate=16000).duration == 500 / 16000


def test_no_architecture_is_left_out():
    known = {kind for kind, *_ in ARCHITECTURES.values()} | {"granite_speech5_ctc"}
    assert {config.model_type for config in transformers.MODEL_FOR_CTC_MAPPING} == known


def test_a_granite_of_another_size(tmp_path):
    sizes = SIZES | {"num_key_value_heads": 2, "head_dim": 16, "context_size": 16, "vocab_size": 7}
    config = transformers.AutoConfig.for_model(
        "granite_speech5_ctc", vocab_size=7, pad_token_id=6, encoder_config=sizes
    )
    transformers.AutoModelForCTC.from_config(config).save_pretrained(tmp_path)
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({t: at for at, t in enumerate(TOKENS)}, []))
    transformers.TokenizersBackend(tokenizer_object=backend).save_pretrained(tmp_path)
    assert_transcribes_and_aligns(lw.load_model(tmp_path))


def test_the_language_picks_a_vocabulary_and_its_adapter(tmp_path):
    network, _ = save_model(tmp_path, "large", adapter_attn_dim=4)
    lists = {"eng": TOKENS, "deu": ["<pad>", "_", "ä"], "srp-script_latin": [], "srp-script_cyrillic": []}
    vocabularies = {code: {token: at for at, token in enumerate(each)} for code, each in lists.items()}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabularies))
    transformers.Wav2Vec2CTCTokenizer(
        tmp_path / "vocab.json", word_delimiter_token="_", target_lang="eng"
    ).save_pretrained(tmp_path)
    adapter = {name: each for name, each in network.state_dict().items() if "adapter_layer" in name}
    adapter |= {"lm_head.weight": torch.zeros(3, 32), "lm_head.bias": torch.tensor([0.0, 0.0, 9.0])}
    safetensors.torch.save_file(adapter, tmp_path / "adapter.deu.safetensors")

    assert len(lw.load_model(tmp_path).vocabulary) == len(TOKENS)
    for tag in ("de-AT", "deu"):
        german = lw.load_model(tmp_path, language=tag)
        assert (german.vocabulary.tokens, german.vocabulary.blank) == (("<pad>", "|", "ä"), 0)
        assert lw.Vocabulary.load(tmp_path / "vocab.json", language=tag).fingerprint == german.fingerprint
    assert lw.transcribe(fading_noise(8000), tmp_path, sample_rate=16000, language="de").text == "ä"
    assert lw.align(fading_noise(8000), "ä", tmp_path, 16000, language="de").words[0].status == "aligned"
    for tag, cause in (("fr", "no vocabulary for fr; name one of deu, eng"), ("sr", "one of srp-script_c")):
        with pytest.raises(lw.LatticeworkError, match=cause):
            lw.load_model(tmp_path, language=tag)


def test_a_model_of_phones_writes_them_apart(tmp_path):
    save_model(tmp_path)
    phones = ["<s>", "</s>", "<unk>", "h", "aɪ", "tʃ", "<pad>"]
    (tmp_path / "vocab.json").write_text(json.dumps({phone: at for at, phone in enumerate(phones)}))
    tokenizer = transformers.Wav2Vec2PhonemeCTCTokenizer(tmp_path / "vocab.json")
    tokenizer.save_pretrained(tmp_path)
    model = lw.load_model(tmp_path)
    assert model.vocabulary.text([3, 4, 5]) == tokenizer.decode([3, 4, 5]) == "h aɪ tʃ"
    scores = np.log(np.eye(7)[[6, 3, 6, 6, 4, 6, 6, 5, 6, 6]] + 1e-6)
    aligned = lw.align_scores(scores, "h aɪ tʃ", model.vocabulary, 0.05)
    assert [(word.word, word.status) for word in aligned.words] == [(each, "aligned") for each in phones[3:6]]


def test_a_processor_with_a_language_model_needs_no_decoder_of_its_own(tmp_path, caplog):
    save_model(tmp_path)
    for name in ("preprocessor_config.json", "tokenizer_config.json"):
        settings = json.loads((tmp_path / name).read_text()) | {"processor_class": "Wav2Vec2ProcessorWithLM"}
        (tmp_path / name).write_text(json.dumps(settings))
    (tmp_path / "language_model").mkdir()
    assert_transcribes_and_aligns(lw.load_model(tmp_path))
    assert "only if --lm names it" in caplog.text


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
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(lw.LatticeworkError, match="bert model, not a CTC model"):
        lw.load_model(tmp_path)
