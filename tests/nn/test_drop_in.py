"""`ctc_loss` and `CTCLoss` in the places where torch's own are used."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from ctc_oracle import problem
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from latticework import LatticeworkError
from latticework.nn import CTCLoss, LabelPriors, ctc_loss
from latticework.trellis.ctc import cpu as ctc_cpu

theirs = torch.nn.functional.ctc_loss


def step(loss_function, logits, *arguments, **options):
    """The loss behind a log-softmax, where torch's gradient is right too, and the gradient of the logits."""
    leaf = logits.clone().requires_grad_()
    loss = loss_function(leaf.log_softmax(-1), *arguments, **options)
    loss.sum().backward()
    return loss.detach(), leaf.grad


def test_the_signatures_extend_torchs():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY]

    assert positional(ctc_loss) == positional(theirs)
    assert positional(CTCLoss) == positional(torch.nn.CTCLoss)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        torch.tensor,
        lambda lengths: torch.tensor(lengths, dtype=torch.int32),
        lambda lengths: torch.tensor(lengths)[:, None],
        lambda lengths: list(torch.tensor(lengths)),
        lambda lengths: list(np.array(lengths)),
    ],
)
def test_every_form_of_lengths(reduction, form):
    logits, targets = problem(15, 3, 6, 4)
    arguments = targets.int(), form([15, 9, 12]), form([4, 0, 2])
    found = step(CTCLoss(reduction=reduction), logits, *arguments)
    torch.testing.assert_close(found, step(theirs, logits, *arguments, reduction=reduction))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("lengths", [(torch.tensor(9), torch.tensor(3)), ((9,), (3,))])
def test_unbatched_input(reduction, lengths):
    arguments = torch.randn(10, 5), torch.tensor([1, 2, 2]), *lengths
    found = step(ctc_loss, *arguments, reduction=reduction)
    torch.testing.assert_close(found, step(theirs, *arguments, reduction=reduction))


def test_targets_of_whole_floats():
    logits, targets = problem(8, 2, 5, 3)
    arguments = targets.float(), [8, 8], [3, 3]
    torch.testing.assert_close(step(ctc_loss, logits, *arguments), step(theirs, logits, *arguments))


@pytest.mark.parametrize(
    "options", [{}, {"from_logits": True, "label_smoothing": 0.1, "log_priors": -torch.arange(4.0)}]
)
def test_gradcheck(options):
    scores = torch.randn(7, 2, 4, dtype=torch.float64, requires_grad=True)
    arguments = torch.tensor([1, 1, 2, 3]), [7, 4], [3, 1]
    assert torch.autograd.gradcheck(lambda x: ctc_loss(x, *arguments, reduction="none", **options), scores)


def test_backward_twice_after_the_targets_were_reused():
    scores, targets = problem(300, 4, 500, 10)
    loss = ctc_loss(scores.requires_grad_(), targets, [300] * 4, [10] * 4)
    (first,) = torch.autograd.grad(loss, scores, retain_graph=True)
    targets.fill_(10**9)
    (second,) = torch.autograd.grad(2 * loss, scores)
    assert first.any()
    assert torch.equal(2 * first, second)


def test_a_view_of_a_gradient_outlives_later_steps():
    scores, targets = problem(300, 4, 500, 10)

    def gradient(weight):
        return torch.autograd.grad(
            weight * ctc_loss(scores.requires_grad_(), targets, [300] * 4, [10] * 4), scores
        )[0]

    view = gradient(1)[7].numpy()
    kept = view.copy()
    for weight in (2, 3, 4):
        gradient(weight)
    np.testing.assert_array_equal(view, kept)


def test_a_second_derivative_is_refused():
    logits, targets = problem(6, 1, 4, 2)
    loss = ctc_loss(logits.requires_grad_().log_softmax(2), targets, [6], [2])
    (gradient,) = torch.autograd.grad(loss, logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.square().sum().backward()


def test_autocast_computes_in_float32():
    layer, features, targets = torch.nn.Linear(3, 5), torch.randn(9, 2, 3), torch.tensor([[1, 2], [3, 3]])
    results = []
    for function in (ctc_loss, theirs):
        with torch.autocast("cpu"):
            loss = function(layer(features).log_softmax(2), targets, [9, 9], [2, 2])
        results.append((loss, *torch.autograd.grad(loss, layer.weight)))
    torch.testing.assert_close(results[0][0], results[1][0])
    torch.testing.assert_close(results[0][1], results[1][1], rtol=0.05, atol=0.02)


@pytest.mark.parametrize("form", [torch.tensor, tuple])
@pytest.mark.slow
def test_compiles_whole_and_follows_changing_shapes(form):
    def train(logits, *arguments):
        return ctc_loss(logits.transpose(0, 1), *arguments, from_logits=True, label_smoothing=0.1)

    torch.compiler.reset()
    compiled = torch.compile(train, fullgraph=True, backend="aot_eager")
    for frames, width in [(9, 3), (12, 4), (20, 7)]:
        arguments = (
            torch.randn(2, frames, 6),
            torch.randint(1, 6, (2, width)),
            form([frames, 7]),
            form([width, 2]),
        )
        torch.testing.assert_close(step(compiled, *arguments), step(train, *arguments))


@pytest.mark.parametrize(
    ("reduction", "from_logits", "for_gradient"), [("none", True, True), ("mean", False, False)]
)
def test_opcheck(reduction, from_logits, for_gradient):
    scores, targets = problem(8, 2, 9, 3)
    tensors = scores.requires_grad_(), targets, torch.tensor([8, 6]), torch.tensor([3, 2]), None
    settings = 0, reduction, False, from_logits, 0.0, False
    results = torch.library.opcheck(
        torch.ops.latticework.ctc_loss.default, (*tensors, for_gradient, *settings)
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("classes", [3, 9])
def test_nothing_of_recycled_memory_shows(monkeypatch, classes):
    monkeypatch.setattr(ctc_cpu, "recycled_empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
    scores, targets = problem(8, 3, classes, 3)
    tensors = scores.requires_grad_(), targets, torch.tensor([8, 1, 6]), torch.tensor([1, 3, 2]), None
    loss, state = torch.ops.latticework.ctc_loss(*tensors, True, 0, "sum", True, True, 0.0, False)
    assert not state.isnan().any()
    assert torch.autograd.grad(loss, scores)[0].isfinite().all()


def test_checkpointing_func_and_meta_tensors():
    logits, targets = problem(8, 2, 5, 3)
    arguments = targets, [8, 6], [3, 2]
    wanted = step(theirs, logits, *arguments)
    torch.testing.assert_close(
        step(lambda x: checkpoint(ctc_loss, x, *arguments, use_reentrant=False), logits), wanted
    )
    torch.testing.assert_close(
        torch.func.grad(lambda x: ctc_loss(x.log_softmax(2), *arguments))(logits), wanted[1]
    )
    assert ctc_loss(logits.to("meta"), *arguments, reduction="none").shape == (2,)


@pytest.mark.parametrize(
    "trace",
    [
        lambda module, scores: make_fx(module)(scores),
        lambda module, scores: torch.export.export(module, (scores,)).module(),
        torch.jit.trace,
    ],
    ids=["make_fx", "export", "jit"],
)
@pytest.mark.filterwarnings("ignore")
def test_a_trace_holds_the_op_and_not_its_first_result(trace):
    logits, targets = problem(8, 2, 5, 3)

    class Loss(torch.nn.Module):
        def forward(self, scores):
            return ctc_loss(scores, targets, torch.tensor([8, 6]), torch.tensor([3, 2]))

    torch.testing.assert_close(step(trace(Loss(), torch.zeros(8, 2, 5)), logits), step(Loss(), logits))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input_lengths": [9, 8]}, "input_lengths is 9 for item 0"),
        ({"input_lengths": [8]}, "1 entries for a batch of 2"),
        ({"input_lengths": torch.tensor([1.0, 0.8])}, "must be integers"),
        ({"target_lengths": [3, -1]}, "target_lengths is -1 for item 1"),
        ({"target_lengths": [3, 4]}, "target_lengths is 4 for item 1"),
        ({"targets": torch.ones(5, dtype=torch.long)}, "sum to 6, but the concatenated targets hold 5"),
        ({"targets": torch.ones(3, 3, dtype=torch.long)}, r"shape \(3, 3\)"),
        ({"targets": [[1, 2, 3]] * 2}, "must be a tensor"),
        ({"log_probs": torch.zeros(2, 8, 5)}, r"\[frames, batch, classes\]"),
        ({"log_probs": torch.zeros(8)}, r"shape \(8,\)"),
        ({"log_probs": torch.zeros(8, 2, 5, dtype=torch.long)}, "floats"),
        ({"blank": 5}, "blank is 5"),
        ({"reduction": "average"}, "'average'"),
        ({"label_smoothing": 1.5}, "label_smoothing"),
        ({"log_priors": torch.zeros(4)}, "there are 5 classes"),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    scores, targets = problem(8, 2, 5, 3)
    arguments = {"log_probs": scores, "targets": targets, "input_lengths": [8, 8], "target_lengths": [3, 3]}
    with pytest.raises(LatticeworkError, match=message):
        ctc_loss(**arguments | changes)


def test_threads_get_the_same_bits_as_one_caller():
    logits, targets = problem(200, 8, 100, 60)
    arguments = logits, targets, [200] * 8, [60] * 8
    wanted = step(ctc_loss, *arguments)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: step(ctc_loss, *arguments), range(12)):
            torch.testing.assert_close(found, wanted, rtol=0, atol=0)


FORK = """
import os, signal, torch
scores = torch.randn(200, 8, 100).log_softmax(2).requires_grad_()
arguments = scores, torch.ones(8, 60, dtype=torch.long), [200] * 8, [60] * 8
wanted = torch.nn.functional.ctc_loss(*arguments).item()

def works():
    from latticework.nn import ctc_loss
    loss = ctc_loss(*arguments)
    return abs(loss.item() - wanted) < 1e-3 and torch.autograd.grad(loss, scores)[0].numpy().any()

for _ in ("before the import", "after a call"):
    if not os.fork():
        signal.alarm(300)
        os._exit(0 if works() else 1)
    assert os.wait()[1] == 0 and works()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="torch is not safe to fork elsewhere")
@pytest.mark.slow
def test_a_forked_child_can_compute_the_loss():
    subprocess.run([sys.executable, "-c", FORK], check=True)


@pytest.mark.slow
def test_without_torch_arrays_work_and_the_import_names_the_extra():
    script = (
        "import sys; sys.modules['torch'] = None; from latticework.trellis.ctc import ctc_forward_backward;"
        "print(ctc_forward_backward([[-1.0, -2.0]], [1]).loss); import latticework.nn"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert float(run.stdout) == pytest.approx(2)
    assert "'models' extra" in run.stderr.splitlines()[-1]


def test_label_priors_follow_the_posteriors_inside_the_lengths():
    scores, priors = torch.tensor([0.7, 0.2, 0.1]).log().repeat(6, 2, 1), LabelPriors(3, momentum=0.5)
    scores[4:, 1] = torch.nan
    wanted = (torch.tensor([0.7, 0.2, 0.1]) + 1 / 3) / 2
    torch.testing.assert_close(priors(scores, [6, 4]).exp(), wanted)
    torch.testing.assert_close(priors(scores, [6, 6]).exp(), wanted)
    torch.testing.assert_close(priors.eval()(scores, [6, 4]).exp(), wanted)


def test_label_priors_make_a_model_less_peaky():
    def blank_share(weight):
        logits, priors = torch.zeros(1, 1, 3, requires_grad=True), LabelPriors(3, momentum=1)
        optimizer, loss = torch.optim.SGD([logits], 0.02), CTCLoss(from_logits=True, prior_weight=weight)
        for _ in range(100):
            optimizer.zero_grad()
            scores = logits.expand(40, 1, 3)
            loss(scores, torch.tensor([[1, 2]]), [40], [2], priors(scores, [40])).backward()
            optimizer.step()
        return logits.softmax(2)[0, 0, 0].item()

    assert blank_share(1) < 0.7 < 0.9 < blank_share(0)
