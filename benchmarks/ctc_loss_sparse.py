"""Sparse CTC beside the exact mode and torch's loss, on real emissions with their reference texts."""

import functools
import random
import sys

import torch
from common import MODELS, emissions, references, report, vocabulary
from ctc_loss import step_times, torch_loss
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from latticework.nn import ctc_loss

BATCH = 32


def batches(model, subset, edit=str):
    """The arguments of the loss, for utterances in order of length."""
    tokenizer, tokens = AutoTokenizer.from_pretrained(MODELS[model]), vocabulary(model)
    scores, texts = emissions(model, subset), references(subset)
    names = sorted(texts, key=lambda name: len(scores[name].log_probs))
    for first in range(0, len(names), BATCH):
        group = names[first : first + BATCH]
        frames = [torch.tensor(scores[name].log_probs) for name in group]
        # wav2vec2 ends each word, the last one too, with a delimiter.
        spelled = [tokens.match_case(edit(texts[name])) + "|" * ("|" in tokens.tokens) for name in group]
        labels = [torch.tensor(tokenizer.encode(text, add_special_tokens=False)) for text in spelled]
        lengths = [*map(len, frames)], [*map(len, labels)]
        yield pad_sequence(frames).requires_grad_(), torch.cat(labels), *lengths, tokens.blank


def with_unspoken_word(text):
    words = text.split()
    words.insert(random.randrange(len(words) + 1), random.choice(words))
    return " ".join(words)


def errors(problems):
    """Sparse against exact: the relative error of the summed loss, and a description of all errors."""
    losses, worst = [], 0
    for scores, *rest in problems:
        pair = [ctc_loss(scores, *rest, "none", sparse=sparse) for sparse in (False, True)]
        exact, sparse = (torch.autograd.grad(loss.sum(), scores)[0] for loss in pair)
        losses.append(torch.stack(pair).detach().double())
        worst = max(worst, (sparse - exact).abs().max())
    exact, sparse = torch.cat(losses, 1)
    total, each = abs(sparse.sum() / exact.sum() - 1), (sparse / exact - 1).abs()
    items = f"{(each > 1e-3).sum()} of {len(each)} items over 0.1%, the worst {each.max():.2%}"
    return total, f"{total:.4%} in sum; {items}; gradient off by {worst:.1e} at most"


def milliseconds(functions, problems):
    times = [step_times(functions, *arguments, seconds=0.05) for arguments in problems]
    return [sum(column) * 1e3 for column in zip(*times, strict=True)]


if __name__ == "__main__":
    random.seed(0)
    functions = [ctc_loss, functools.partial(ctc_loss, sparse=True)]
    for model in MODELS:
        for subset in sys.argv[1:] or ["clean", "other"]:
            problems = list(batches(model, subset))
            exact, sparse = milliseconds(functions, problems)
            (theirs,) = milliseconds([torch_loss], problems)
            figure = (
                f"torch {theirs:.0f} ms, exact {exact:.1f} ms, sparse {sparse:.1f} ms, {exact / sparse:.2f}×"
            )
            report(f"{model} {subset} speed", figure, "1.5×", exact / sparse >= 1.5)
            for what, cases in [
                ("loss", problems),
                ("loss with an unspoken word", batches(model, subset, with_unspoken_word)),
            ]:
                total, figure = errors(cases)
                report(f"{model} {subset} {what}", figure, "0.1%", total <= 1e-3)
