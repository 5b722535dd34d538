import numpy as np
import pytest

from latticework.errors import LatticeworkError
from latticework.models.onnx import layers, runtime
from latticework.models.onnx.builder import Builder
from latticework.models.onnx.model import exact_8_bits


def multiply(folder, frames, weight, **options):
    with (folder / runtime.WEIGHTS).open("wb") as file:
        graph = Builder(file, exact_8_bits())
        (folder / runtime.GRAPH).write_bytes(graph.serialized(layers.product(graph.input, weight, **options)))
    return runtime.Network(folder)(frames)


@pytest.mark.parametrize("floor", [0, layers.SWISH_FLOOR])
def test_the_largest_sums_do_not_saturate(tmp_path, floor):
    weight = np.random.default_rng(0).choice(np.float32([-1, 0, 1]), (64, 256))
    frames = np.full((20, 256), 50, np.float32)
    np.testing.assert_allclose(
        multiply(tmp_path, frames, weight, floor=floor), frames @ weight.T, rtol=0.01, atol=1e-3
    )


def test_paired_weights_fit_16_bits_beside_any_input():
    weight = np.random.default_rng(0).normal(0, 1, (50, 64)).astype("f4")
    levels, scales = layers.quantized(weight, paired=True)
    assert 255 * abs(levels.reshape(50, -1, 2).sum(axis=2, dtype=int)).max() < 2**15
    assert (abs(levels * scales[:, None] - weight) <= 0.51 * scales[:, None]).all()


def test_a_runtime_that_gets_the_sums_wrong_is_given_float32(monkeypatch):
    class Saturating:
        def run(self, _, inputs):
            return [np.ones((len(inputs["input"]), 16), np.float32)]

    monkeypatch.setattr(runtime, "session", lambda _: Saturating())
    assert exact_8_bits.__wrapped__() == "float32"


def test_one_loud_frame_does_not_coarsen_the_others(tmp_path):
    random = np.random.default_rng(0)
    weight, frames = (
        random.normal(0, 1, (48, 256)).astype("f4"),
        random.uniform(-0.2, 3, (5, 256)).astype("f4"),
    )
    frames[0] *= 1000
    exact = frames @ weight.T
    assert (multiply(tmp_path, frames, weight, floor=layers.SWISH_FLOOR) - exact)[1:].std() < 0.02 * exact[
        1:
    ].std()


def test_faint_frames_keep_their_digits(tmp_path):
    random = np.random.default_rng(0)
    weight = random.normal(0, 1, (48, 256)).astype("f4")
    frames = random.uniform(-1e-3, 3e-3, (5, 256)).astype("f4")
    frames[0], exact = 0, frames[1:] @ weight.T
    found = multiply(tmp_path, frames, weight, floor=None)
    assert not found[0].any()
    assert (found[1:] - exact).std() < 0.02 * exact.std()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_cannot_be_used_is_named_and_is_no_default(tmp_path, monkeypatch, capsys):
    multiply(tmp_path, np.ones((2, 64), np.float32), np.ones((16, 64), np.float32))
    with pytest.raises(LatticeworkError, match="--device cpu"):
        runtime.session(tmp_path / runtime.GRAPH, gpu=0)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    monkeypatch.setattr(runtime, "has_nvidia_driver", lambda: False)
    assert [runtime.gpu_for(each) for each in (None, "cpu", "cuda", "cuda:1")] == [None, None, 0, 1]
    assert not capsys.readouterr().out
