"""Train a packaged phone model from recordings and their texts. No labelled boundary is used.

    python recipes/phone_hmm.py CORPUS OUTPUT [--lexicon FILE]

1. `train_hmm` makes a GMM system, the teacher, which aligns the corpus.
2. Each of its edges is drawn to where the spectrum changes most. That is where phoneticians put them, and it
   removes the habits that an HMM picks up from a flat start.
3. A small network learns the states between those edges, from spectra that are warped, filtered, and mixed
   with echoes, noise and other voices. It averages out the errors of step 2.

Tones and stress are dropped from the phones. Without a lexicon, words are spelled in letters or pinyin.
"""

import argparse
import json
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import latticework as lw
from latticework.io.audio import read_audio
from latticework.io.corpus import read_corpus
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.phone_hmm.model import Layer, PhoneHmm
from latticework.models.phone_hmm.spectra import (
    BANDS,
    SAMPLE_RATE,
    STEPS,
    MeanSpectrum,
    normalized,
    snapped,
    spectra_of,
)
from latticework.models.phone_hmm.trellis import STATES, pdfs_of
from latticework.phones.phone_set import NOISE, SILENCE, stem

LAYERS = [(5, 1, 192), (3, 2, 160), (3, 4, 160), (1, 1, 192)]  # taps, dilation, outputs
PIECE, BATCH = 64, 16  # frames, pieces
LEARNING_RATE = 3e-3
ACOUSTIC_SCALE, PRIOR_WEIGHT = 0.5, 0.5
TEACHER_UTTERANCES, TEACHER_LEAD = 300, 0.15  # and the frames by which its edges come early
LEAST_FIT = 1.3  # clean speech scores about 3, and 1.5 under noise that is louder than it is
ADAPTING = 12  # utterances of each speaker
TELEPHONE_BANDS = slice(3, 18)


class Example(NamedTuple):
    """`spans` [N, 2] are the frames of `phones`."""

    spectra: np.ndarray
    phones: list[str]
    spans: np.ndarray


def train_teacher(corpus: Path, lexicon: Path | None, folder: Path) -> HmmModel:
    """An hour of speech is enough for it."""
    utterances, manifest = read_corpus(corpus), folder / "sample.jsonl"
    sample = utterances[:: max(len(utterances) // TEACHER_UTTERANCES, 1)]
    rows = (
        {"audio_filepath": str(each.audio.path.absolute()), "text": each.read_text(), "speaker": each.speaker}
        for each in sample
    )
    manifest.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return lw.train_hmm(manifest, folder / "teacher", lexicon).model


def examples_of(corpus: Path, teacher: HmmModel) -> Iterator[Example]:
    speakers = defaultdict(list)
    for utterance in read_corpus(corpus):
        speakers[utterance.speaker].append(utterance)
    for spoken in speakers.values():
        sounds = [read_audio(each.audio, SAMPLE_RATE) for each in spoken]
        cepstra = [teacher.cepstra(samples, SAMPLE_RATE) for samples in sounds]
        texts = [teacher.pronouncer.words(each.read_text()) for each in spoken]
        speaker = teacher.speaker(cepstra)
        first = [
            (c, teacher.align(c, speaker, text)) for c, text in zip(cepstra, texts[:ADAPTING], strict=False)
        ]
        speaker = teacher.adapt(speaker, [(c, path.pdfs) for c, path in first if path])
        paths = [teacher.align(c, speaker, text) for c, text in zip(cepstra, texts, strict=True)]
        for samples, path in zip(sounds, paths, strict=True):
            if path and NOISE not in path.phones:
                edges = np.flatnonzero(np.diff(path.units, prepend=-1, append=-1))
                phones, spectra = path.phones[edges[:-1]], spectra_of(samples)
                edges = snapped(edges + TEACHER_LEAD, spectra)
                names = [stem(teacher.phones.names[phone]) for phone in phones[phones != SILENCE]]
                spans = np.column_stack([edges[:-1], edges[1:]])[phones != SILENCE]
                yield Example(spectra.astype(np.float16), names, spans)


def distorted(spectra: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same speech from another vocal tract, room and channel. `other` is someone else's."""
    bands, count = np.arange(BANDS), len(spectra)
    warped = (bands + rng.uniform(-1, 1) * np.minimum(bands / 6, 1)).clip(0, BANDS - 1)
    power = np.exp(spectra.astype(np.float32) @ (1 - abs(bands[:, None] - warped)).clip(0).astype(np.float32))
    if rng.random() < 0.2:
        decay = np.exp(-np.arange(120) / rng.uniform(3, 14))
        tail = np.fft.rfft(decay / decay.sum(), count + 120)[:, None]
        echo = np.fft.irfft(np.fft.rfft(power.astype(float), count + 120, axis=0) * tail, count + 120, axis=0)
        power += 10 ** rng.uniform(-1.2, 0) * echo[:count].clip(0) * rng.gamma(2, 0.5, power.shape)
    if rng.random() < 0.35:
        colour = power.mean(axis=0) ** rng.random() * np.exp(rng.normal(0, 0.4, BANDS).cumsum())
        freedom = 1 + bands / 6  # wider bands vary less
        noise = colour * rng.gamma(freedom, 1 / freedom, power.shape)
        noise *= np.exp(rng.random() * np.sin(np.arange(count) / rng.uniform(5, 100)))[:, None]
        power += noise * (power.mean() / noise.mean() * 10 ** -rng.uniform(0.3, 3))
    if rng.random() < 0.15:
        voice = np.exp(np.resize(other, power.shape).astype(np.float32))
        power += voice * (power.mean() / voice.mean() * 10 ** -rng.uniform(1, 2.5))
    if rng.random() < 0.15:
        power[:, TELEPHONE_BANDS.stop :] *= 1e-7
        power[:, : TELEPHONE_BANDS.start] *= 10 ** -rng.uniform(0, 2)
    return np.log(power + 1e-10)


def batches(
    examples: list[Example], phones: list[str], colour: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """One epoch: features [BATCH, D, PIECE] and pdfs [BATCH, PIECE]."""
    features, pdfs = [], []
    for spectra, names, spans in examples:
        shift = rng.integers(STEPS)
        spectra = spectra[shift : len(spectra) - shift]
        spectra = distorted(spectra, examples[rng.integers(len(examples))].spectra, rng)
        # The mean of a short recording is uncertain.
        guess = MeanSpectrum(
            (colour + rng.normal(0, 0.4, BANDS).cumsum()).astype(np.float32), rng.exponential(150)
        )
        features.append(
            normalized(spectra, guess._replace(colour=guess.colour - guess.colour.mean())).astype(np.float16)
        )
        numbers = np.searchsorted(phones, names)
        pdfs.append(pdfs_of(spans - shift / STEPS, numbers, len(features[-1])))
    inputs, targets = np.concatenate(features), np.concatenate(pdfs)
    starts = rng.permutation(len(targets) // PIECE - 1) * PIECE + rng.integers(PIECE)
    for batch in starts[: len(starts) // BATCH * BATCH].reshape(-1, BATCH, 1):
        context = sum(taps // 2 * dilation for taps, dilation, _ in LAYERS)
        around = inputs.take(batch + np.arange(-context, PIECE + context), axis=0, mode="clip")
        yield torch.from_numpy(around).float().mT, torch.from_numpy(targets[batch + np.arange(PIECE)])


def train(examples: list[Example], epochs: int) -> PhoneHmm:
    torch.manual_seed(0)
    rng, phones = np.random.default_rng(0), sorted({phone for each in examples for phone in each.phones})
    colour = MeanSpectrum.pooled(MeanSpectrum.of(each.spectra.astype(np.float32)) for each in examples).colour
    network, width = nn.Sequential(), STEPS * BANDS
    for taps, dilation, outputs in LAYERS:
        network.extend(
            [nn.Conv1d(width, outputs, taps, dilation=dilation), nn.BatchNorm1d(outputs), nn.ReLU()]
        )
        width = outputs
    network.append(nn.Conv1d(width, 1 + STATES * len(phones), 1))

    steps = epochs * (sum(len(each.spectra) for each in examples) // (STEPS * PIECE * BATCH) + 1)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.05)
    counts = torch.ones(1 + STATES * len(phones))
    for epoch in range(epochs):
        losses = []
        for features, pdfs in batches(examples, phones, colour, rng):
            loss = nn.functional.cross_entropy(network(features), pdfs)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            counts += torch.bincount(pdfs.ravel(), minlength=len(counts))
            losses.append(loss.item())
        logging.info("Epoch %d of %d: loss %.3f", epoch + 1, epochs, np.mean(losses))

    network.eval().requires_grad_(False)
    last = network[-1]
    last.bias -= PRIOR_WEIGHT * counts.log()
    fused = [*map(nn.utils.fuse_conv_bn_eval, network[:-1:3], network[1::3]), last]
    layers = [
        Layer(each.weight.permute(2, 1, 0).numpy(), each.bias.numpy(), each.dilation[0]) for each in fused
    ]
    return PhoneHmm(tuple(phones), layers, colour, ACOUSTIC_SCALE, LEAST_FIT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--lexicon", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as folder:
        teacher = train_teacher(arguments.corpus, arguments.lexicon, Path(folder))
        examples = list(examples_of(arguments.corpus, teacher))
    train(examples, arguments.epochs).save(arguments.output)


if __name__ == "__main__":
    main()
