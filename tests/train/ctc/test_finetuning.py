import shutil

import pytest
import torch
import transformers

import latticework as lw
from latticework.train.ctc import train_ctc
from latticework.train.ctc.finetune import PretrainedLearner, _character_tokenizer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_thread")]
ENGLISH = ("<pad>", "|", *"XCBA")


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(ENGLISH),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
    )
    tokenizer = _character_tokenizer(lw.Vocabulary(ENGLISH))
    for part in (transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor(), tokenizer):
        part.save_pretrained(folder)
    return folder


def output_layer(folder):
    return transformers.AutoModelForCTC.from_pretrained(folder).lm_head.weight


def test_the_output_layer_stays_if_it_can_spell_the_texts(pretrained, speak, tmp_path):
    speak(tmp_path / "corpus" / "one.wav", "Ab, cab.")
    trained = train_ctc(tmp_path / "corpus", tmp_path / "model", pretrained, epochs=24, learning_rate=0.01)
    assert lw.load_model(trained.folder).vocabulary.tokens == ENGLISH
    assert trained.history.losses[-1] < trained.history.losses[0] / 2
    assert not output_layer(trained.folder).equal(output_layer(pretrained))


def test_another_alphabet_gets_a_new_layer_that_transformers_loads(pretrained, tones, tmp_path):
    train_ctc(tones, tmp_path, pretrained, epochs=1, learning_rate=1e-9)
    assert lw.load_model(tmp_path).vocabulary.tokens == ("<pad>", "|", *"abc你好")
    assert transformers.AutoProcessor.from_pretrained(tmp_path).decode([2, 0, 3, 1, 5, 6]) == "ab 你好"
    torch.testing.assert_close(output_layer(tmp_path)[:5], output_layer(pretrained)[[0, 1, 5, 4, 3]])
    assert not [*tmp_path.glob("*.bin"), *tmp_path.glob("checkpoint*")]

    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-400] + bytes(400))
    with pytest.raises(lw.FileError, match="damaged"):
        lw.load_model(tmp_path)


def test_the_blank_is_the_tokenizers_pad_token(pretrained, tmp_path):
    folder = shutil.copytree(pretrained, tmp_path / "model")
    transformers.AutoConfig.from_pretrained(folder, pad_token_id=2).save_pretrained(folder)
    assert PretrainedLearner(str(folder)).vocabulary.blank == ENGLISH.index("<pad>")


def test_the_model_to_start_from_is_never_overwritten(pretrained, tones):
    with pytest.raises(lw.FileError, match="input"):
        train_ctc(tones, pretrained, pretrained, overwrite=True)
