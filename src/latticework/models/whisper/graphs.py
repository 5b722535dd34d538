"""Whisper's encoder and decoder as ONNX graphs (Radford et al., 2022, arXiv:2212.04356, section 2.2).

The encoder takes some of its 1,500 frames, each of which `counts` for several in every softmax. The decoder
takes tokens that see any of the earlier ones, so that a beam or an n-best list is one tree with one past.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from latticework.models.onnx.layers import GELU_FLOOR, NO_FLOOR, layer_norm, linear, product

if TYPE_CHECKING:
    from latticework.models.onnx.builder import Builder, Value


def encoder(graph: "Builder", config: dict[str, Any]) -> list["Value"]:
    """From log mels [2 N, F] to each decoder layer's keys and values, for the `frames` [T].

    `sounds` [T] says which of the N frames of the convolutions each one takes. `counts` [T] are logarithms.
    """
    x, counts = graph.input.reshape(1, -1, config["num_mel_bins"]).transpose(0, 2, 1), graph.feed("counts", 1)
    for stride in (1, 2):
        kernel = graph.layer(f"model.encoder.conv{stride}")
        x = graph.op("Gelu", graph.op("Conv", x, *kernel, pads=[1, 1], strides=[stride]))
    sounds, frames = (graph.feed(name, 1, np.int64) for name in ("sounds", "frames"))
    x = graph.op("Gather", x.reshape(config["d_model"], -1).transpose(1, 0), sounds)
    x += graph.op("Gather", graph.weight("model.encoder.embed_positions.weight"), frames)
    for number in graph.each_block(config["encoder_layers"]):
        name = f"model.encoder.layers.{number}.self_attn"
        queries, keys, values = _heads(
            layer_norm(x, f"{name}_layer_norm"), name, "qkv", config["encoder_attention_heads"]
        )
        x += _attend(queries, keys, values, counts, name)[0]
        x += _feed_forward(x, f"model.encoder.layers.{number}")
    x = layer_norm(x, "model.encoder.layer_norm")
    names = [f"model.decoder.layers.{number}.encoder_attn" for number in range(config["decoder_layers"])]
    return [part for name in names for part in _heads(x, name, "kv", config["decoder_attention_heads"])]


def decoder(graph: "Builder", config: dict[str, Any]) -> list["Value"]:
    """Reads N tokens after P others, of which `kept` [K] stay. `mask` [N, K + N] says which each one sees.

    Gives the log-probabilities [R, V] after the tokens `asked` [R], the attention [heads, R, T] of the heads
    that follow the speech, and each layer's keys and values for the K + N tokens.
    """
    heads, layers = config["decoder_attention_heads"], config["decoder_layers"]
    tokens, places, kept, asked = (
        graph.feed(name, 1, np.int64) for name in ("tokens", "places", "kept", "asked")
    )
    mask, counts = graph.feed("mask", 2), graph.feed("counts", 1)
    embeddings = graph.weight("model.decoder.embed_tokens.weight")
    x = graph.op("Gather", graph.weight("model.decoder.embed_positions.weight"), places)
    x += graph.op("CastLike", graph.op("Gather", embeddings.astype(np.float16), tokens), x)
    timing = config.get("alignment_heads") or [
        (n, head) for n in range(layers // 2, layers) for head in range(heads)
    ]
    past, attention = [], []
    for number in graph.each_block(layers):
        name, pair = f"model.decoder.layers.{number}.self_attn", (2 * number, 2 * number + 1)
        queries, *new = _heads(layer_norm(x, f"{name}_layer_norm"), name, "qkv", heads)
        for index, part in zip(pair, new, strict=True):
            old = graph.op("Gather", graph.feed(f"past{index}", 3), kept, axis=1)
            past.append(graph.op("Concat", old, part, axis=1))
        x += _attend(queries, past[-2], past[-1], mask, name)[0]
        name = name.replace("self_attn", "encoder_attn")
        [queries] = _heads(layer_norm(x, f"{name}_layer_norm"), name, "q", heads)
        keys, values = (graph.feed(f"memory{index}", 3) for index in pair)
        heard, weights = _attend(queries, keys, values, counts, name)
        if chosen := [head for layer, head in timing if layer == number]:
            attention.append(graph.op("Gather", graph.op("Gather", weights, chosen), asked, axis=1))
        x += heard
        x += _feed_forward(x, f"model.decoder.layers.{number}")
    x = layer_norm(graph.op("Gather", x, asked), "model.decoder.layer_norm")
    scores = graph.op("LogSoftmax", product(x, embeddings, floor=NO_FLOOR))
    return [scores, graph.op("Concat", *attention, axis=0), *past]


def _heads(x: "Value", name: str, parts: str, heads: int) -> list["Value"]:
    """The queries, keys or values [heads, T, size], from one product."""
    weights, biases = zip(*(x.graph.layer(f"{name}.{part}_proj") for part in parts), strict=True)
    size = len(biases[0]) // heads
    scales = np.repeat(
        np.array([size**-0.5 if part == "q" else 1 for part in parts], np.float32), heads * size
    )
    y = product(x, np.vstack(weights) * scales[:, None], np.hstack(biases) * scales, floor=NO_FLOOR)
    y = y.reshape(0, -1, size).transpose(1, 0, 2)
    return x.graph.ops(len(parts), "Split", y, num_outputs=len(parts)) if len(parts) > 1 else [y]


def _attend(
    queries: "Value", keys: "Value", values: "Value", bias: "Value", name: str
) -> tuple["Value", "Value"]:
    """The layer's output [T, width], and its weights [heads, T, keys]."""
    graph = queries.graph
    weights = graph.op("Softmax", graph.op(".FusedMatMul", queries, keys, transB=1) + bias)
    heard = (weights @ values).transpose(1, 0, 2).reshape(0, -1)
    return linear(heard, f"{name}.out_proj", floor=NO_FLOOR), weights


def _feed_forward(x: "Value", block: str) -> "Value":
    inner = linear(layer_norm(x, f"{block}.final_layer_norm"), f"{block}.fc1", floor=NO_FLOOR)
    return linear(x.graph.op("Gelu", inner), f"{block}.fc2", floor=GELU_FLOOR)
