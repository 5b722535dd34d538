"""Granite Speech 5 TurboCTC: a Conformer that attends within blocks of frames (Saon et al., 2025)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latticework.models import GRANITE
from latticework.models.onnx import layers
from latticework.models.onnx.layers import half_feed_forward, layer_norm, linear
from latticework.models.onnx.model import OnnxModel
from latticework.models.onnx.spectra import BANDS, FFT, HOP, NYQUIST, WINDOW, MelBank
from latticework.models.windows import Windowing

if TYPE_CHECKING:
    from latticework.models.onnx.builder import Value

_BANK = MelBank(700 * (np.geomspace(1, 1 + NYQUIST / 700, BANDS + 2) - 1), np.hanning(WINDOW + 1)[:-1])
_RANGE = 8  # bels below the clip's peak
_FED_BACK = 32  # tokens of each frame


class Granite(OnnxModel):
    published, stride = GRANITE, 8 * HOP
    # A window fills three blocks of attention, of 10.24 s each.
    windowing = Windowing(24.0, 28.8, context=1.28, longest_window=30.72, in_speech=True)
    guesses_in_noise = True

    def features(self, clip: np.ndarray) -> np.ndarray:
        """Log mel energies and their deltas, with two frames side by side."""
        frames = -(-(len(clip) // HOP) // 2) * 2
        clip = np.pad(clip, (0, max((frames - 1) * HOP + 1 - len(clip), 0)))
        bands = np.log10(np.maximum(_BANK.power(np.pad(clip, FFT // 2, "reflect"), frames), 1e-10))
        bands = np.maximum(bands, bands.max() - _RANGE) / 4 + 1
        wide = np.pad(bands, ((1, 1), (0, 0)), "edge")
        return np.hstack([bands, (wide[2:] - wide[:-2]) / 2]).reshape(-1, 4 * BANDS)

    def logits(self, x: "Value", config: dict[str, Any]) -> "Value":
        config = config["encoder_config"]
        x = linear(x, "encoder.input_linear", exact=True)
        for number in x.graph.each_block(config["num_hidden_layers"]):
            block, halves_rate = f"encoder.layers.{number}", number in config["subsample_layers"]
            x += half_feed_forward(x, f"{block}.feed_forward1")
            x += _attention(layer_norm(x, f"{block}.norm_self_att"), f"{block}.self_attn", config)
            mixed = layers.convolution_module(x, block, "pointwise_lin", 1 + halves_rate)
            if halves_rate:
                x = (x.slice(0, -1, step=2) + x.slice(1, x.size(), step=2)) * 0.5
                mixed = mixed.slice(0, x.size())
            x += mixed
            x = layer_norm(x + half_feed_forward(x, f"{block}.feed_forward2"), f"{block}.norm_out")
            if number + 1 == config["num_hidden_layers"] // 2:
                x += _fed_back(x.graph.op("Softmax", linear(x, "encoder.out")))
        return linear(x, "encoder.out")


def _attention(x: "Value", name: str, config: dict[str, Any]) -> "Value":
    """Within each block, with a key for each offset (Shaw et al., 2018). A short clip is one short block."""
    graph, frames = x.graph, x.size()
    heads, size, longest = config["num_attention_heads"], config["head_dim"], config["context_size"]
    block = graph.op("Min", frames, [longest])
    padding = graph.op("Mod", graph.op("Neg", frames), block)

    def split(part: str, factor: float = 1) -> "Value":
        """[blocks, heads, block, size]."""
        padded = graph.op("Pad", linear(x, f"{name}.{part}_proj", factor), graph.integers(0, 0, padding, 0))
        return padded.reshape(-1, block, heads, size).transpose(0, 2, 1, 3)

    queries, keys, values = split("q", size**-0.5), split("k"), split("v")
    offsets = config["max_position_embeddings"] + longest - 1 - np.arange(2 * longest)
    offset_keys = graph.constant(graph.weight(f"{name}.rel_pos_emb.weight")[offsets].T)
    offset_keys = offset_keys.slice(graph.integers(longest) - block, block + longest, axis=1)
    mask = graph.op("Pad", graph.op("ConstantOfShape", frames), graph.integers(0, padding), -1e30)
    scores = graph.op(".FusedMatMul", queries, keys, transB=1) + layers.by_offset(
        queries @ offset_keys, block
    )
    heard = graph.op("Softmax", scores + mask.reshape(-1, 1, 1, block)) @ values
    return linear(heard.transpose(0, 2, 1, 3).reshape(-1, heads * size).slice(0, frames), f"{name}.o_proj")


def _fed_back(posteriors: "Value") -> "Value":
    """Self-conditioning (Nozaki and Komatsu, 2021): the embeddings of the tokens, weighed by [T, V].

    A few tokens hold nearly all of the mass, so looking those up is quicker than an 8-bit product, and finer.
    """
    graph = posteriors.graph
    if graph.arithmetic == "float32":
        return linear(posteriors, "encoder.out_mid")
    weight, bias = graph.layer("encoder.out_mid")
    embeddings, scales = layers.quantized(np.ascontiguousarray(weight.T))
    shares, tokens = graph.ops(2, "TopK", posteriors, [min(_FED_BACK, len(scales))], sorted=0)
    shares = (shares * graph.op("Gather", scales, tokens)).reshape(0, 1, -1)
    return (shares @ graph.op("CastLike", graph.op("Gather", embeddings, tokens), shares)).reshape(
        0, -1
    ) + bias
