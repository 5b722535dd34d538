"""Each graph has an exporter's inputs and metadata, and gives its features back as scores."""

import json

import kaldi_native_fbank as knf
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import latticework as lw

CLIP = (np.random.default_rng(0).normal(0, 1, 16000) * np.linspace(0.2, 0.02, 16000)).astype("f4")
NEMO = {"audio_signal": ["B", 80, "T"], "length": ["B"]}
SHERPA = {"x": ["N", "T", 80], "x_lens": ["N"]}


def export(folder, inputs, tokens=80, name="model.onnx", **metadata):
    first, shape = next(iter(inputs.items()))
    if len(shape) == 2:
        frames = helper.make_tensor("frames", TensorProto.INT64, [3], [1, -1, 80])
        nodes = [
            helper.make_node("Constant", [], ["to"], value=frames),
            helper.make_node("Reshape", [first, "to"], ["y"]),
        ]
    else:
        nodes = [
            helper.make_node("Transpose", [first], ["y"], perm=[0, 2, 1] if shape[2] == "T" else [0, 1, 2])
        ]
    kinds = {1: TensorProto.INT64, 2: TensorProto.FLOAT, 3: TensorProto.FLOAT}
    given = [helper.make_tensor_value_info(key, kinds[len(axes)], axes) for key, axes in inputs.items()]
    graph = helper.make_graph(
        nodes, "g", given, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, folder / name)
    lines = [f"t{column} {column}\n" for column in range(tokens - 1)]
    (folder / "tokens.txt").write_text("".join(lines) + f"<blk> {tokens - 1}\n")
    return folder


def assert_scores(folder, features, stride=160):
    model = lw.load_model(folder)
    expected = features - np.logaddexp.reduce(features, axis=1, keepdims=True)
    np.testing.assert_allclose(model.score([CLIP])[0], expected, atol=5e-3)
    assert model.stride == stride


def test_nemos_features(tmp_path):
    import transformers

    made = transformers.ParakeetFeatureExtractor()(CLIP, sampling_rate=16000, return_tensors="np")
    assert_scores(export(tmp_path, NEMO), made["input_features"][0, :100])


@pytest.mark.parametrize(("kind", "scale", "highest"), [("zipformer2_ctc", 1, -400), ("wenet_ctc", 32768, 0)])
def test_sherpas_features(tmp_path, kind, scale, highest):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, highest
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, CLIP * scale)
    bank.input_finished()
    features = np.array([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])
    assert_scores(export(tmp_path, SHERPA, model_type=kind), features)


def test_optimums_waveform(tmp_path):
    export(tmp_path, {"input_values": ["B", "N"]})
    with pytest.raises(lw.FileError, match=r"preprocessor_config\.json: it is needed"):
        lw.load_model(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"sampling_rate": 16000}))
    assert_scores(tmp_path, ((CLIP - CLIP.mean()) / CLIP.std()).reshape(-1, 80), 80)


@pytest.mark.parametrize(
    ("inputs", "more", "cause"),
    [
        (NEMO, {"tokens": 70}, "80 columns, for 70 tokens"),
        (NEMO, {"normalize_type": "all_features"}, "normalize=all_features"),
        (NEMO, {"model_type": "EncDecCTCModel", "is_giga_am": "1"}, "type GigaAM"),
        (NEMO | {"cache_last_time": ["B"]}, {}, "cache_last_time is not understood"),
        ({"audio_signal": ["B", 64, "T"]}, {}, "64 bands need NeMo's model_config.yaml"),
        (SHERPA, {}, "inputs x, x_lens is not understood"),
        (SHERPA, {"model_type": "sense_voice_ctc"}, "type sense_voice_ctc"),
        (SHERPA, {"name": "joiner.onnx"}, "transducer"),
    ],
)
def test_what_is_not_understood_is_named(tmp_path, inputs, more, cause):
    with pytest.raises(lw.FileError, match=cause):
        lw.load_model(export(tmp_path, inputs, **more))


def test_nemos_own_settings_count(tmp_path):
    export(tmp_path, {"audio_signal": ["B", 64, "T"]}, tokens=64)
    (tmp_path / "model_config.yaml").write_text("preprocessor: {dither: 0.1}")
    assert lw.load_model(tmp_path).score([CLIP])[0].shape == (100, 64)
    (tmp_path / "model_config.yaml").write_text("preprocessor: {sample_rate: 8000}")
    with pytest.raises(lw.FileError, match="sample_rate=8000"):
        lw.load_model(tmp_path)


def test_a_damaged_graph_and_missing_tokens(tmp_path):
    (export(tmp_path, NEMO) / "model.onnx").write_bytes(b"version https://git-lfs")
    with pytest.raises(lw.FileError, match=r"model\.onnx: it does not load"):
        lw.load_model(tmp_path)
    (tmp_path / "tokens.txt").unlink()
    with pytest.raises(lw.FileError, match=r"tokens\.txt"):
        lw.load_model(tmp_path)
