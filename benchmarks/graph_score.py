"""The speed of `graph_score`, forward and backward through autograd, beside its peers on the same threads.

python benchmarks/graph_score.py [--kaldi PREFIX]

PREFIX is where conda-forge's kaldi and openblas are installed. Kaldi's own code is then timed too, with g++.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import report
from ctc_loss import SHAPES, problem, step_times, torch_loss

from latticework.fst import Fst
from latticework.nn import graph_score

# A denominator for some hundred hours of speech, and a minibatch of 1.5 s chunks.
STATES, ARCS, PDFS, BATCH, FRAMES = 24_000, 220_000, 7_000, 64, 50
KALDI_FLAGS = """-w -std=c++17 -DHAVE_OPENBLAS -DOPENFST_VER=10804 -I{0}/include -I{0}/include/kaldi -L{0}/lib
-Wl,-rpath,{0}/lib -lkaldi-chain -lkaldi-cudamatrix -lkaldi-matrix -lkaldi-base -lfst"""
KALDI_TIMER = """
#include "base/timer.h"
#include "chain/chain-denominator.h"
int main(int, char **argv) {
  int pdfs = atoi(argv[2]), batch = atoi(argv[3]), frames = atoi(argv[4]);
  kaldi::chain::DenominatorGraph graph(*fst::StdVectorFst::Read(argv[1]), pdfs);
  kaldi::CuMatrix<float> scores(batch * frames, pdfs), gradient(batch * frames, pdfs);
  scores.SetRandn();
  kaldi::chain::ChainTrainingOptions options;
  for (int repeat = 0; repeat < 3; repeat++) {
    kaldi::Timer timer;
    kaldi::chain::DenominatorComputation computation(options, graph, batch, scores);
    computation.Forward();
    if (!computation.Backward(1, &gradient)) return 1;
    std::cout << timer.Elapsed() << std::endl;
  }
}
"""


def ctc_graph(labels):
    columns = np.insert(labels, np.arange(len(labels) + 1), 0)
    states = np.arange(len(columns))
    skips = states[2:][columns[2:] != columns[:-2]]
    sources, targets = np.r_[states, states[:-1], skips - 2], np.r_[states, states[1:], skips]
    finals = np.where(states >= len(states) - 2, 0, -np.inf)
    return Fst.from_arrays(sources, targets, columns[targets] + 1, 0, 0, finals)


def compare(what, peer, ours, scores, rtol=1e-4):
    torch.testing.assert_close(ours(scores), peer(scores), rtol=rtol, atol=0)
    theirs, mine = step_times([peer, ours], scores)
    report(
        what,
        f"{theirs * 1e3:.1f} ms, ours {mine * 1e3:.1f} ms, {theirs / mine:.1f}×",
        "5×",
        theirs >= 5 * mine,
    )


def ctc(shape):
    """The graphs are built beforehand, as a data loader would. Nothing of them is cached between calls."""
    scores, targets, frames, sizes = problem(shape)
    graphs = [ctc_graph(target.numpy()) for target in targets]
    compare(
        f"torch's ctc_loss, {shape}",
        lambda scores: torch_loss(scores, targets, frames, sizes, reduction="sum"),
        lambda scores: -graph_score(scores.transpose(0, 1), graphs, frames).sum(),
        scores,
    )


class SparseProducts(torch.autograd.Function):
    """The scaled forward-backward algorithm, with one CSR product a frame each way, and no autograd inside.

    It has the easier task: all arcs into a state share a pdf, so that arcs need no work of their own.
    """

    @staticmethod
    def forward(ctx, scores, into, out_of, pdfs):
        emissions = scores.permute(1, 2, 0).contiguous().exp()
        alpha, alphas, norms = torch.zeros(STATES, len(scores)), [], []
        alpha[0] = 1
        for frame in emissions:
            alpha = (into @ alpha).mul_(frame.index_select(0, pdfs))
            norms.append(alpha.sum(0))
            alphas.append(alpha.div_(norms[-1]))
        beta, ctx.occupancies = torch.ones_like(alpha), torch.zeros_like(emissions)
        for t in reversed(range(len(emissions))):
            ctx.occupancies[t].index_add_(0, pdfs, alphas[t].mul_(beta))
            beta = out_of @ beta.mul_((emissions[t] / norms[t]).index_select(0, pdfs))
        return torch.stack(norms).log().sum()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.occupancies.permute(2, 0, 1) * upstream, None, None, None


def kaldi_seconds(prefix, graph):
    with tempfile.TemporaryDirectory() as folder:
        source, program, saved = (Path(folder, name) for name in ("timer.cc", "timer", "den.fst"))
        source.write_text(KALDI_TIMER)
        graph.save(saved)
        subprocess.run(["g++", source, "-o", program, *KALDI_FLAGS.format(prefix).split()], check=True)
        printed = subprocess.check_output([program, saved, *map(str, (PDFS, BATCH, FRAMES))])
        return min(map(float, printed.split()))


def denominator(kaldi):
    """A random graph, which is harder on the caches than a real one."""
    rng = np.random.default_rng(0)
    sources, targets = np.concatenate(
        [np.tile(np.arange(STATES), (2, 1)), rng.integers(STATES, size=(2, ARCS - STATES))], 1
    )
    pdfs, weights = rng.integers(PDFS, size=STATES), rng.uniform(0.01, 0.2, ARCS).astype(np.float32)
    graph = Fst.from_arrays(sources, targets, pdfs[targets] + 1, 0, np.log(weights), np.zeros(STATES))
    matrix = torch.sparse_coo_tensor(
        np.stack([targets, sources]), weights, (STATES, STATES), check_invariants=True
    )
    peer = matrix.to_sparse_csr(), matrix.T.to_sparse_csr(), torch.from_numpy(pdfs)
    compare(
        f"sparse products in torch, {graph}",
        lambda scores: SparseProducts.apply(scores, *peer),
        lambda scores: graph_score(scores, graph).sum(),
        scores := torch.randn(BATCH, FRAMES, PDFS, requires_grad=True),
    )
    if kaldi:
        torch.set_num_threads(1)  # as Kaldi's code has
        theirs = kaldi_seconds(kaldi, graph)
        [mine] = step_times([lambda x: graph_score(x, graph).sum()], scores)
        figure = f"{theirs * 1e3:.0f} ms, ours {mine * 1e3:.0f} ms, {theirs / mine:.1f}×"
        report("Kaldi's DenominatorComputation, one thread each", figure, "5×", theirs >= 5 * mine)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kaldi", type=Path)
    options = parser.parse_args()
    print(
        "torch",
        torch.__version__,
        torch.backends.cpu.get_cpu_capability(),
        torch.get_num_threads(),
        "threads",
    )
    for each in SHAPES:
        ctc(each)
    denominator(options.kaldi)
