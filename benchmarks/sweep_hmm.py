"""Time the HMM family's functions and commands, on tiny and on large inputs.

    python benchmarks/sweep_hmm.py [trellises] [fitting] [features] [commands]

Each stands beside hmmlearn, kaldi-native-fbank or a stated floor. `commands` takes the adapted model that
`hmm_training.py speed` leaves in the cache.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import kaldi_native_fbank as kaldi
import numpy as np
from common import CACHE, DATA, NOVELS_ARPA
from dense_viterbi import random_hmm, scaled_posteriors
from hmmlearn import _hmmc, hmm
from sweeping import beside_floor, beside_peers

import latticework as lw
from latticework.io.corpus import read_corpus

SIZES = ((3, 20), (3, 1_000_000), (12, 1000), (40, 100_000), (700, 300))  # states and frames
ADAPTED = CACHE / "hmm" / "sat"
DIGITS = DATA / "digits" / "train"
TWO_SECONDS = 2.0


def trellises():
    """hmmlearn's routines are called bare, and are given probabilities where they want them."""
    for states, frames in SIZES:
        arrays = start, transitions, emissions = random_hmm(states, frames=frames)
        logs, size = (np.log(start), np.log(transitions), emissions), f"{states} states, {frames:,} frames"
        beside_peers(f"viterbi, {size}", partial(lw.viterbi, *logs), hmmlearn=partial(_hmmc.viterbi, *arrays))
        beside_peers(
            f"forward_backward, {size}",
            partial(lw.forward_backward, *logs),
            hmmlearn=partial(scaled_posteriors, *arrays),
        )
    model = hmm.CategoricalHMM(3)
    model.startprob_, model.transmat_, _ = random_hmm(3)
    model.emissionprob_, symbols = model.transmat_, np.arange(20) % 3
    logs, emitter = (
        (np.log(model.startprob_), np.log(model.transmat_)),
        lw.Categorical(np.log(model.transmat_)),
    )
    for ours, peer in ((lw.viterbi, model.decode), (lw.forward_backward, model.predict_proba)):
        beside_peers(
            f"{ours.__name__}, 3 states, 20 symbols, beside the public method",
            lambda ours=ours: ours(*logs, emitter.scores(symbols)),
            hmmlearn=partial(peer, symbols[:, None]),
        )
    chain = 0.9 * np.eye(100) + 0.1 * np.eye(100, k=1) + 0.1 * np.diag(np.arange(100) == 99)
    arrays = np.eye(100)[0], chain, random_hmm(100, frames=2000)[2]
    with np.errstate(divide="ignore"):
        in_logs = np.log(arrays[0]), np.log(chain), arrays[2]
    for ours, peer in ((lw.viterbi, _hmmc.viterbi), (lw.forward_backward, scaled_posteriors)):
        what = f"{ours.__name__}, a chain of 100 states, 2,000 frames"
        beside_peers(what, partial(ours, *in_logs), hmmlearn=partial(peer, *arrays))


def fitting():
    """Five iterations from the same start, beside the quicker of hmmlearn's two implementations."""
    random = np.random.default_rng(0)
    for states, count, length in ((3, 2, 20), (5, 1000, 20), (20, 4, 10_000)):
        start, transitions, _ = random_hmm(states)
        emitting, means = random.dirichlet(np.ones(30), states), random.normal(size=(states, 13))
        symbols, vectors = random.integers(30, size=(count, length)), random.normal(size=(count, length, 13))
        symbols[0, 0], ones = 29, np.ones_like(means)  # hmmlearn counts the symbols by the highest
        for emitter, sequences, peer, parameters in (
            (lw.Categorical(np.log(emitting)), symbols, hmm.CategoricalHMM, {"emissionprob_": emitting}),
            (lw.Gaussian(means, ones), vectors, hmm.GaussianHMM, {"means_": means, "covars_": ones}),
        ):
            beside_peers(
                f"baum_welch, {type(emitter).__name__}, {states} states, {count:,} × {length:,} frames",
                partial(lw.baum_welch, np.log(start), np.log(transitions), emitter, sequences, 5, -np.inf),
                hmmlearn=partial(fit, peer, sequences, startprob_=start, transmat_=transitions, **parameters),
            )


def fit(kind, sequences, **parameters):
    model = kind(
        len(parameters["startprob_"]), n_iter=5, tol=-np.inf, init_params="", implementation="scaling"
    )
    for name, value in parameters.items():
        setattr(model, name, value)
    return model.fit(sequences.reshape(np.prod(sequences.shape[:2]), -1), [*map(len, sequences)])


def features():
    """The peer is given a list and no dither, which is its quickest way, and its frames are not fetched."""

    def peer(computer, options, samples):
        options.frame_opts.dither = 0
        stream = computer(options)
        stream.accept_waveform(16000, samples)
        stream.input_finished()

    wide = kaldi.FbankOptions()
    wide.mel_opts.num_bins = 80
    for seconds in (0.1, 2, 300):
        samples = np.random.default_rng(0).normal(0, 0.1, int(16000 * seconds)).astype(np.float32)
        for name, ours, computer, options in (
            ("mfcc", lw.mfcc, kaldi.OnlineMfcc, kaldi.MfccOptions()),
            ("filterbank of 80", partial(lw.filterbank, bands=80), kaldi.OnlineFbank, wide),
        ):
            theirs = partial(peer, computer, options, samples.tolist())
            beside_peers(f"{name}, {seconds} s", partial(ours, samples), **{"kaldi-native-fbank": theirs})


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def small_corpus():
    """Ten sentences in the folder `ten`, and the audio and text of one of about 2 s."""
    utterances = read_corpus(DATA / "librispeech" / "clean")
    clip = min(utterances, key=lambda item: abs(item.audio.expected_duration() - TWO_SECONDS))
    Path("ten").mkdir(exist_ok=True)
    for item in (*utterances[:9], clip):
        audio = Path(shutil.copy(item.audio.path, "ten"))
        audio.with_suffix(".txt").write_text(item.text)
    return audio, audio.with_suffix(".txt")


def commands():
    audio, text = small_corpus()
    start = (
        "a process that loads one kernel",
        partial(python, "-c", "import latticework as lw; lw.mfcc([0.0])"),
    )
    for what, arguments in (
        ("train hmm, ten sentences", ["train", "hmm", "ten", "-o", "model", "--overwrite"]),
        ("train hmm, 1,500 digits", ["train", "hmm", DIGITS, "-o", "digits", "--overwrite"]),
        ("transcribe 2 s, their model", ["transcribe", audio, "--model", "model"]),
        ("transcribe 2 s, 30,000 words", ["transcribe", audio, "--model", ADAPTED, "--lm", NOVELS_ARPA]),
        ("align 2 s", ["align", audio, text, "--model", ADAPTED]),
    ):
        beside_floor(f"latticework {what}", partial(python, "-m", "latticework", *arguments), *start)

    model, lm = lw.load_model(ADAPTED), lw.NGramLM.load(NOVELS_ARPA)
    cepstra = model.cepstra(audio)
    scoring = (
        "reading and scoring it once",
        lambda: model.scores(model.cepstra(audio), model.speaker([cepstra])),
    )
    beside_floor("lw.transcribe, 2 s", partial(lw.transcribe, audio, model, lm), *scoring)
    beside_floor("lw.align, 2 s", partial(lw.align, audio, text.read_text(), model), *scoring)
    for corpus in ("ten", DIGITS):
        reading = "the MFCCs of its files", lambda c=corpus: [lw.mfcc(u.audio, 8000) for u in read_corpus(c)]
        train = partial(lw.train_hmm, corpus, "again", overwrite=True)
        beside_floor(f"lw.train_hmm, {Path(corpus).parts[-2:][0]}", train, *reading)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (trellises, fitting, features, commands)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
