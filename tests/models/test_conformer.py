import subprocess
import sys

import numpy as np
import pytest
import torch

import latticework as lw
from latticework.models.conformer import WEIGHTS, save_conformer
from latticework.nn.attention_decoder import Beam
from latticework.nn.conformer import Conformer, Shape
from latticework.nn.tensor_file import load_tensors, save_tensors


def network(subsampling=3):
    torch.manual_seed(0)
    return Conformer(Shape(40, 4, subsampling, 16, 2, 2)).eval().requires_grad_(False)


@pytest.mark.parametrize("subsampling", [2, 3, 4])
def test_padding_changes_nothing(subsampling):
    conformer, lengths = network(subsampling), torch.tensor([50, 1, 23, 24])
    rows = [torch.randn(length, 40) for length in lengths]
    inputs = torch.randint(4, (4, 5))
    logits, memory, frames = conformer(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), lengths)
    predicted = conformer.decoder(inputs, memory, frames)
    for item, row in enumerate(rows):
        alone = conformer(row[None], lengths[item, None])
        torch.testing.assert_close(logits[item, : frames[item]], alone.logits[0])
        torch.testing.assert_close(predicted[item], conformer.decoder(inputs[item, None], *alone[1:])[0])


def test_stepping_over_a_beam_gives_the_scores_of_whole_sequences():
    decoder, memory = network().decoder, torch.randn(9, 16)
    beam = Beam(decoder, memory)
    first = beam.scores()
    beam.extend(np.array([0, 0]), np.array([1, 2]))
    second = beam.scores()
    beam.extend(np.array([1, 0]), np.array([3, 1]))
    third = beam.scores()
    expected = [
        first[0, 0],
        first[0, 2] + second[1, 0],
        first[0, 2] + second[1, 3] + third[0, 0],
        first[0, 1] + second[0, 1] + third[1, 0],
    ]
    torch.testing.assert_close(decoder.score(memory, [[], [2], [2, 3], [1, 1]]), torch.tensor(expected))


@pytest.fixture
def saved(tmp_path):
    save_conformer(network(), lw.Vocabulary(["<pad>", "|", "a", "b"]), 8000, tmp_path)
    return tmp_path / WEIGHTS


def test_a_file_that_is_cut_short_is_named(saved):
    saved.write_bytes(saved.read_bytes()[:-10])
    with pytest.raises(lw.FileError, match="damaged"):
        lw.load_model(saved.parent)


@pytest.mark.parametrize(
    ("version", "change", "message"),
    [(2, {}, "format 2"), (1, {"tokens": ["<pad>", "a"]}, "damaged"), (1, {"shape": {}}, "damaged")],
)
def test_other_versions_and_misfitting_parts_are_refused(saved, version, change, message):
    weights, meta = load_tensors(saved, "Conformer", 1)
    save_tensors(saved, "Conformer", version, weights, meta | change)
    with pytest.raises(lw.FileError, match=message):
        lw.load_model(saved.parent)


AWKWARD_SHAPES = """
import torch
from latticework.nn.conformer import _Convolution

torch.set_num_threads(2)
layer = _Convolution(144)
for batch, frames in (1, 58), (3, 34), (7, 34):
    with torch.autocast("cpu", torch.bfloat16):
        print(*layer(torch.randn(batch, frames, 144), torch.ones(batch, frames, 1, dtype=torch.bool)).shape)
"""


@pytest.mark.slow
def test_shapes_whose_bfloat16_kernel_onednn_never_finishes():
    printed = subprocess.check_output([sys.executable, "-c", AWKWARD_SHAPES], text=True, timeout=120)
    assert printed.splitlines() == ["1 58 144", "3 34 144", "7 34 144"]
