import subprocess
import sys

PROGRAM = """
import torch
from latticework.nn.conformer import _Convolution

torch.set_num_threads(2)
layer = _Convolution(144)
for batch, frames in (1, 58), (3, 34), (7, 34):
    with torch.autocast("cpu", torch.bfloat16):
        print(*layer(torch.randn(batch, frames, 144), torch.ones(batch, frames, 1, dtype=torch.bool)).shape)
"""


def test_shapes_whose_bfloat16_kernel_onednn_never_finishes():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=120)
    assert printed.splitlines() == ["1 58 144", "3 34 144", "7 34 144"]
