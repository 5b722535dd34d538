"""`graph_score` and MMI, against the enumeration of paths, a plain recursion in logs, and torch's CTC."""

import itertools
import math

import numpy as np
import pytest
import torch

import latticework as lw
from latticework import fst
from latticework.fst import Fst
from latticework.graph.mmi import biphone_trigram, chain_graph, timed_numerator
from latticework.nn import graph_score, mmi_graphs, mmi_loss
from latticework.trellis import graphs as kernels

pytestmark = pytest.mark.usefixtures("one_thread")
devices = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
precisions = pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 2e-5), (torch.float64, 1e-11)])
LOOP = Fst.from_arcs([(0, 0, 1, 1), (0, 0, 2, 2)], [0])


def random_graph(rng, states, arcs, columns):
    """With cycles, parallel arcs, dead ends and arcs of no probability."""
    ends, labels = rng.integers(states, size=(2, arcs)), rng.integers(1, columns + 1, arcs)
    scores, finals = (
        np.where(rng.random(size) < share, -np.inf, rng.normal(size=size))
        for size, share in ((arcs, 0.05), (states, 0.4))
    )
    return Fst.from_arrays(*ends, labels, 0, scores, finals, rng.integers(states))


def ctc_graph(labels):
    """The blank is column 0. State 0 is the first blank, and the start."""
    columns = [column for label in labels for column in (0, label)] + [0]
    arcs = [
        (state - step, state, column + 1, 0)
        for state, column in enumerate(columns)
        for step in range(min(state, 1 + (state > 1 and column != columns[state - 2])) + 1)
    ]
    return Fst.from_arcs(arcs, range(max(len(columns) - 2, 0), len(columns)))


def enumerated(scores, graph):
    paths = [(graph.start, scores.sum() * 0)]
    for frame in scores:
        paths = [
            (target, score + weight + frame[label - 1])
            for state, score in paths
            for label, _, weight, target in graph.arcs[
                graph.offsets[state] : graph.offsets[state + 1]
            ].tolist()
        ]
    totals = [score + float(graph.finals[state]) for state, score in paths]
    totals = [total for total in totals if total > -math.inf]
    return torch.stack(totals).logsumexp(0) if totals else scores.sum() * 0 - math.inf


def by_recursion(scores, graph):
    """-1e30 stands for log 0, at which torch's gradient is NaN."""
    arcs, log_zero = graph.arcs, -1e30
    into = torch.where(torch.tensor(arcs["target"] == np.arange(graph.num_states)[:, None]), 0, log_zero)
    alpha = torch.where(torch.arange(graph.num_states) == graph.start, 0, log_zero).double()
    for frame in scores:
        terms = alpha[graph.sources] + torch.tensor(arcs["score"]).clamp(log_zero) + frame[arcs["ilabel"] - 1]
        alpha = (into + terms).logsumexp(1)
    total = (alpha + torch.tensor(graph.finals).clamp(log_zero)).logsumexp(0)
    return total if total > log_zero / 2 else scores.sum() * 0 - math.inf


def with_gradient(function, scores):
    leaf = scores.detach().requires_grad_()
    totals = function(leaf)
    totals.backward(torch.linspace(-1, 2, len(totals)).to(totals))
    return totals.detach().cpu().double(), leaf.grad.cpu().double()


def check(oracle, scores, graphs, lengths, atol):
    each = [graphs] * len(scores) if isinstance(graphs, Fst) else graphs

    def expected(leaf):
        return torch.stack([oracle(x[:n], graph) for x, n, graph in zip(leaf, lengths, each, strict=True)])

    found = with_gradient(lambda leaf: graph_score(leaf, graphs, lengths), scores)
    torch.testing.assert_close(found, with_gradient(expected, scores.cpu().double()), atol=atol, rtol=atol)
    return found[0]


@devices
@precisions
@pytest.mark.parametrize("is_shared", [False, True])
def test_small_graphs_equal_the_enumeration_of_their_paths(is_shared, dtype, atol, device):
    rng, totals = np.random.default_rng(0), []
    for _ in range(12):
        graphs = [random_graph(rng, rng.integers(1, 5), rng.integers(0, 7), 3) for _ in range(4)]
        scores, lengths = torch.randn(4, 3, 3, dtype=dtype, device=device), rng.integers(4, size=4)
        totals += check(enumerated, scores, graphs[0] if is_shared else graphs, lengths, atol).tolist()
    assert 5 < np.isfinite(totals).sum() < len(totals) - 5


@precisions
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(("spread", "table_bytes"), [(1, 1 << 20), (1, 0), (100, 0)])
def test_larger_graphs_with_checkpoints_and_scores_far_apart(
    spread, table_bytes, is_shared, dtype, atol, monkeypatch
):
    monkeypatch.setattr(kernels, "TABLE_BYTES", table_bytes)
    rng = np.random.default_rng(1)
    graphs = [random_graph(rng, 37, 120, 9) for _ in range(19)]
    scores, lengths = spread * torch.randn(17, 19, 11, dtype=dtype).transpose(0, 1), np.arange(19) % 18
    check(by_recursion, scores, graphs[0] if is_shared else graphs, lengths, atol * spread**0.5)


def test_a_shared_graph_needs_no_second_try_for_ordinary_scores(monkeypatch):
    monkeypatch.setattr(kernels.single, "_score_items", None)
    graph = random_graph(np.random.default_rng(2), 30, 300, 9)
    assert graph_score(4 * torch.randn(20, 300, 9), graph, [300, 7] * 10).isfinite().all()


@precisions
def test_a_path_that_wins_only_in_its_middle_is_not_lost(dtype, atol):
    """It lies far below its rival both from the start and from the end."""
    graph = Fst.from_arcs([(0, 1, 1, 1), (1, 1, 1, 1), (0, 2, 2, 2), (2, 2, 2, 2)], [1, 2])
    scores = torch.zeros(4, 50, 2, dtype=dtype)
    scores[:, :, 1] = torch.tensor([-50.0] * 10 + [40.0] * 30 + [-50.0] * 10)
    assert check(enumerated, scores, graph, [50] * 4, atol).tolist() == pytest.approx([200] * 4)


def test_gradcheck():
    rng = np.random.default_rng(3)
    scores = torch.randn(3, 5, 3, dtype=torch.float64, requires_grad=True)
    for graphs in random_graph(rng, 3, 15, 3), [ctc_graph([1, 1]), ctc_graph([2]), LOOP]:
        assert torch.autograd.gradcheck(graph_score, (scores, graphs, [5, 3, 4]))


@devices
@pytest.mark.parametrize(("frames", "labels"), [(12, 5), (2500, 300)])
def test_the_ctc_graph_gives_the_ctc_loss(frames, labels, device):
    logits, targets = 3 * torch.randn(3, frames, 6, device=device), torch.randint(1, 6, (3, labels))
    lengths, sizes = [frames, frames - 2, frames // 2], [labels, labels // 2, 0]
    graphs = [ctc_graph(target[:size].tolist()) for target, size in zip(targets, sizes, strict=True)]

    def theirs(leaf):
        return -torch.nn.functional.ctc_loss(
            leaf.log_softmax(2).transpose(0, 1), targets, lengths, sizes, 0, "none"
        )

    ours = with_gradient(lambda leaf: graph_score(leaf.log_softmax(2), graphs, lengths), logits)
    torch.testing.assert_close(ours, with_gradient(theirs, logits.cpu().double()), atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_float32_keeps_its_digits_over_an_hour_of_frames(count):
    scores = torch.randn(count, 120_000, 2) - 200
    found = with_gradient(lambda leaf: graph_score(leaf, LOOP), scores)
    expected = with_gradient(lambda leaf: leaf.logsumexp(2).sum(1), scores.double())
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-7)


@pytest.mark.parametrize("graphs", [LOOP, [LOOP, ctc_graph([1]), LOOP, LOOP, LOOP]])
def test_a_bad_item_harms_no_other(graphs):
    clean = torch.randn(5, 4, 3)
    scores = clean.clone()
    scores[0, 1], scores[1, 2, 0], scores[2, 0, 1] = -math.inf, math.nan, math.inf
    scores[3, 3], scores[4, :, 2] = math.nan, math.nan  # beyond the length, and in a column that is not read
    totals, gradient = with_gradient(lambda leaf: graph_score(leaf, graphs, [4, 4, 4, 3, 4]), scores)
    expected = with_gradient(lambda leaf: graph_score(leaf, graphs, [4, 4, 4, 3, 4]), clean)
    assert totals[0] == -math.inf and totals[1:3].isnan().all() and not gradient[:3].any()
    torch.testing.assert_close((totals[3:], gradient[3:]), (expected[0][3:], expected[1][3:]))


@devices
def test_empty_and_half_precision_input(device):
    nothing = fst.connect(Fst.from_arcs([(0, 1, 1, 1)], []))
    assert graph_score(torch.zeros(3, 2, 2, device=device), nothing).tolist() == [-math.inf] * 3
    assert graph_score(torch.zeros(3, 0, 2, device=device), LOOP).tolist() == [0] * 3
    assert graph_score(torch.zeros(0, 4, 2, device=device), [], []).shape == (0,)
    scores = torch.zeros(1, 3, 2, dtype=torch.bfloat16, device=device, requires_grad=True)
    (total := graph_score(scores, LOOP)).backward()
    assert total.item() == pytest.approx(math.log(8)) and total.device == scores.device
    assert (scores.grad == 0.5).all()


@pytest.mark.parametrize(
    ("graphs", "lengths", "message"),
    [
        ([LOOP, Fst.linear([3])], None, "item 1 has the label 3, and the scores have 2 columns"),
        ([LOOP, Fst.linear([0])], None, "item 1 has arcs that read epsilon.*remove_epsilons"),
        ([LOOP], None, "item 1 has no graph"),
        ([LOOP] * 3, None, "graph 2 has no item"),
        ([LOOP, "a"], None, "item 1 must be an Fst"),
        (LOOP, [4, 5], "item 1 has the length 5, and the scores have 4 frames"),
        (LOOP, [-1, 4], "item 0 has the length -1"),
        (LOOP, [4], "item 1 has no length"),
        (LOOP, [4.0, 2.5], "whole numbers"),
    ],
)
def test_bad_input_is_named(graphs, lengths, message):
    with pytest.raises(lw.LatticeworkError, match=message):
        graph_score(torch.zeros(2, 4, 2), graphs, lengths)


def test_the_advice_on_epsilons_works():
    graph = Fst.from_arcs([(0, 1, 0, 5, -1.0), (0, 1, 0, 6, -2.0), (1, 2, 1, 0)], [2])
    total = graph_score(torch.zeros(1, 1, 1), fst.remove_epsilons(fst.project(graph, "input"), "log"))
    assert total.item() == pytest.approx(np.logaddexp(-1, -2))


# "x x" and "y" can be said alike, and so can "x z" in two ways.
LEXICON = {"x": ["a", "a b"], "y": "a a", "z": ["b a", "a"]}


@devices
@pytest.mark.parametrize("order", [1, 2, 3])
def test_mmi_equals_the_enumeration_of_phone_strings(order, device):
    lm = lw.NGramLM.train(["a b a sil", "sil a a", "b b a"], order=order, units="verbatim")
    graphs, scores = mmi_graphs(["X, z!", ["y"], "y y y"], LEXICON, lm), torch.randn(3, 4, 6).double()
    sums = {}
    for columns in itertools.product(range(graphs.num_columns), repeat=4):
        if all(now % 2 == 0 or now // 2 == last // 2 for last, now in itertools.pairwise((-1, *columns))):
            said = " ".join(graphs.phones[column // 2] for column in columns if column % 2 == 0)
            sums[said] = sums.get(said, 0) + (scores[:, range(4), columns].sum(1) + lm.score(said)).exp()

    def loss(item, words):
        parts = [["", "sil"]]
        for word in words:
            parts += [np.atleast_1d(LEXICON[word]), ["", "sil"]]
        right = {" ".join(filter(None, way)) for way in itertools.product(*parts)}
        return math.log(sum(sums.values())[item] / sum(sums[said] for said in right & set(sums))[item])

    leaf, expected = scores.to(device).requires_grad_(), [loss(0, "xz"), loss(1, "y"), math.inf]
    assert mmi_loss(leaf, *graphs[:2], reduction="none").tolist() == pytest.approx(expected, rel=1e-5)
    (mean := mmi_loss(leaf, *graphs[:2])).backward()
    assert mean.item() == pytest.approx(sum(expected[:2]) / 8, rel=1e-5)
    assert leaf.grad[:2].any() and not leaf.grad[2].any() and leaf.grad.sum(2).abs().max() < 1e-9


def test_a_leak_adds_paths_to_the_denominator_alone():
    scores = torch.randn(2, 9, 6)
    plain, leaky = (mmi_graphs(["x z", "y"], LEXICON, leak=leak) for leak in (0, 0.1))
    assert torch.equal(graph_score(scores, plain.numerators), graph_score(scores, leaky.numerators))
    assert 0 < mmi_loss(scores, *plain[:2]) < mmi_loss(scores, *leaky[:2])


def test_a_timed_numerator_holds_the_denominators_paths_near_the_alignment():
    phones = np.array([0, 1, 2, 0, 2, 1, 0, 1, 0])
    trigram, biphones, weights = biphone_trigram(phones, 3)
    pdfs = 2 * (3 * np.roll(phones, 1) + phones)[:, None] + [0, 1]
    denominator = chain_graph(trigram, 2 * ([3, 1] @ biphones)[:, None] + [0, 1], is_excerpt=True)
    earliest, latest, own = np.array([0, 0, 1, 1, 2]), np.array([1, 1, 2, 3, 3]), slice(1, 5)
    numerator = timed_numerator(pdfs[own], weights[own], earliest, latest)
    paths = [*fst.paths(numerator)]
    ways = itertools.product(*map(range, earliest, latest + 1))
    assert len(paths) == 2 * sum(set(np.diff(way)) <= {0, 1} for way in ways)  # it begins in either state
    for path in paths:
        forced = torch.nn.functional.one_hot(torch.tensor(path.input) - 1, 18).log()[None]
        assert graph_score(forced, denominator).item() == pytest.approx(path.score, abs=1e-5)


@pytest.mark.parametrize(
    ("transcripts", "options", "message"),
    [
        (["x", "x w"], {}, "lacks 'w', a word of transcript 1"),
        ("x y", {}, "not one string"),
        ([""], {}, "no words"),
        (["x"], {"leak": 1}, "the leak"),
        (["x"], {"lm": "phones.arpa"}, "must be an NGramLM"),
    ],
)
def test_bad_transcripts_and_options_are_named(transcripts, options, message):
    with pytest.raises(lw.LatticeworkError, match=message):
        mmi_graphs(transcripts, LEXICON, **options)
