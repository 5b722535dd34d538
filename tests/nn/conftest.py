import os

import pytest
import torch

from latticework.nn import ctc_loss, ctc_op

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
# Triton chooses its interpreter when it is imported, so test_triton.py starts a second run for that.
BACKENDS = ["interpreter"] if INTERPRETED else ["cpu"]
BACKENDS += ["cuda", "cuda-without-triton"] * torch.cuda.is_available() + [
    "mps"
] * torch.backends.mps.is_available()


class Backend:
    def __init__(self, name):
        self.is_slow = name == "interpreter"
        self.device = "cpu" if self.is_slow else name.split("-")[0]

    def __call__(self, scores, targets, frames=None, labels=None, upstream=None, reduction="none", **options):
        """The loss and the gradient, on the CPU. The lengths default to everything."""
        frames = frames or [len(scores)] * scores.shape[1]
        labels = labels or [targets.shape[-1]] * scores.shape[1]
        leaf = scores.detach().to(self.device).requires_grad_()
        loss = ctc_loss(leaf, targets, frames, labels, reduction=reduction, **options)
        loss.backward(torch.ones_like(loss) if upstream is None else upstream.to(loss))
        return loss.detach().cpu(), leaf.grad.cpu()


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    if request.param == "interpreter":
        from latticework.nn.gpu import job

        monkeypatch.setattr(ctc_op, "_job", job.TritonJob)
        monkeypatch.setattr(job, "LARGEST_TILE", 32)
    elif request.param == "cuda-without-triton":
        monkeypatch.setattr(ctc_op, "_job", ctc_op.HostJob)
    return Backend(request.param)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
