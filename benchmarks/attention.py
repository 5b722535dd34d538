"""Prefix scores, joint decoding and rescoring. Name the parts to run, or none for all.

python benchmarks/attention.py [prefix] [joint] [default] [small] [whisper] [long] [speed]
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from common import CACHE, DATA, MODELS, NOVELS_ARPA, best_time, emissions, report, vocabulary

import latticework as lw
from latticework.io.audio import as_source, read_audio
from latticework.io.corpus import read_corpus
from latticework.models.rescorer import load_judge
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.rescoring import prepare_attention
from latticework.pipeline.transcription.transcriber import Transcriber, decode_chunks
from latticework.trellis.prefix_scores import CTCPrefixScorer

WHISPER, RATE = "openai/whisper-base", 16000
SETS = {"other": DATA / "librispeech" / "other", "meetings": DATA / "meetings"}
SETS |= {language: DATA / "commonvoice" / language for language in ("en", "de", "fr", "es", "ja")}


class NumpyScorer:
    """The usual way: a loop over frames that runs the recursion for every token after every prefix."""

    def __init__(self, log_probs):
        self.log_probs, self.last, self.length = log_probs, np.zeros(1, int), 0
        self.in_blank = np.append(np.float32(0), log_probs[:, 0].cumsum())[:, None]
        self.in_token = np.full_like(self.in_blank, -np.inf)

    def scores(self):
        spelled, beam = np.logaddexp(self.in_token, self.in_blank), np.arange(len(self.last))
        self.children = np.full((2, *spelled.shape, self.log_probs.shape[1]), -np.inf, np.float32)
        (in_token, in_blank), scores = self.children, self.children[0, 0].copy()
        for t in range(self.length, len(self.log_probs)):
            frame = self.log_probs[t]
            begins = spelled[t, :, None] + frame
            begins[beam, self.last] = self.in_blank[t] + frame[self.last]
            in_token[t + 1] = np.logaddexp(in_token[t] + frame, begins)
            in_blank[t + 1] = np.logaddexp(in_token[t], in_blank[t]) + frame[0]
            scores = np.logaddexp(scores, begins)
        scores[:, 0] = spelled[-1]
        return scores

    def extend(self, parents, tokens):
        self.in_token, self.in_blank = self.children[:, :, parents, tokens]
        self.last, self.length = tokens, self.length + 1


def prefix(frames=500, tokens=5000, beam=10, steps=4):
    logits = np.random.default_rng(0).normal(0, 2, (frames, tokens))
    log_probs = (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)

    def search(make):
        scorer, found = make(log_probs), []
        for step in range(steps):
            found.append(scorer.scores())
            scorer.extend(np.arange(beam) % len(found[-1]), np.arange(beam) + 1 + step)
        return np.concatenate(found)

    ours, scores = best_time(lambda: search(CTCPrefixScorer), 5)
    theirs, expected = best_time(lambda: search(NumpyScorer), 1)
    figure = f"{theirs / ours:.0f}x ({1e3 * ours:.1f} ms against {1e3 * theirs:.0f} ms for {steps} steps)"
    report("prefix scores", figure, "10x", theirs >= 10 * ours)
    difference = np.abs(scores / expected - 1).max()
    report("their largest relative difference", f"{difference:.0e}", "float32 rounding", difference < 1e-5)


def joint(model=CACHE / "digit-strings"):
    from ctc_training import join_digits, train

    with tempfile.TemporaryDirectory() as folder:
        if not (model / "conformer.safetensors").exists():
            train(join_digits("train", Path(folder, "train")), model, "--attention-weight", "0.7")
        corpus = read_corpus(join_digits("test", Path(folder, "test")))
        clips, said = [read_audio(each.audio, RATE) for each in corpus], [each.read_text() for each in corpus]
    for name, audio, texts in ("strings", clips, said), ("as one", [np.concatenate(clips)], [" ".join(said)]):
        rates = {}
        for decoding in "ctc", "attention", "rescore", "joint":
            found = [lw.transcribe(each, model, sample_rate=RATE, decoding=decoding).text for each in audio]
            rates[decoding] = lw.count_errors(texts, found).wer
        figure = ", ".join(f"{decoding} {rate:.2%}" for decoding, rate in rates.items())
        met = rates["joint"] <= min(rates["ctc"], rates["attention"])
        report(f"WER on digit {name}", figure, "joint no worse than either alone", met)


def default(rescorer=WHISPER, names=SETS):
    """Normalised errors of the default model. Its rule was chosen on every other speaker, or meeting."""
    both = [Transcriber.load(TranscriptionOptions(rescore=each)) for each in (None, rescorer)]
    totals, seconds = np.zeros((2, 2), int), np.zeros(2)
    for name in names:
        corpus, language = read_corpus(SETS[name]), name if len(name) == 2 else "en"
        tuning, errors = sorted({each.speaker for each in corpus})[::2], np.zeros((2, 2), int)
        for each in corpus:
            start = time.process_time()
            chunks = list(both[0].model.emission_chunks(each.audio))
            seconds += time.process_time() - start
            for row, transcriber in enumerate(both):
                start, copies = (
                    time.process_time(),
                    [replace(c, log_probs=c.log_probs.copy()) for c in chunks],
                )
                text = transcriber.in_language(language).transcript("", copies).text
                seconds[row] += time.process_time() - start
                found = lw.count_errors(each.read_text(), text, normalize=True, language=language)
                wrong = found.substitutions + found.insertions + found.deletions
                errors[row, int(each.speaker not in tuning)] += wrong
        totals += errors
        figure = "{} to {}; {} to {} on the speakers not tuned on".format(*errors.sum(axis=1), *errors[:, 1])
        report(f"errors on {name}", figure, "no more", (errors[1] <= errors[0]).all())
    before, after = totals[:, 1]
    report("errors on all speakers not tuned on", f"{before} to {after}", "5% fewer", after <= 0.95 * before)
    print("     CPU-s: {:.0f} to {:.0f}".format(*seconds))


def small():
    default("openai/whisper-small", ["other"])


def searches(model, lm):
    """Functions from chunks to a text, without and with rescoring."""
    decoder = lw.BeamDecoder(vocabulary(model), lm)
    acoustic = SimpleNamespace(vocabulary=decoder.vocabulary, attention_decoder=None, rescore_weight=None)
    second = prepare_attention(acoustic, decoder, lm is not None, rescorer=load_judge(WHISPER))
    return [
        lambda chunks, each=each: decode_chunks("", chunks, decoder, 1, each).text for each in (None, second)
    ]


def whisper():
    for model, lm in ("wav2vec2", NOVELS_ARPA), ("parakeet", None):
        both = searches(model, lm)
        for subset in "other", "clean":
            corpus, scores = read_corpus(DATA / "librispeech" / subset), emissions(model, subset)
            tuning = sorted({each.speaker for each in corpus})[::2]
            errors = np.full((2, 2), lw.count_errors([], []))
            for each in corpus:
                chunks = [replace(scores[each.id], sound=read_audio(each.audio, RATE))]
                for row, search in zip(errors, both, strict=True):
                    row[int(each.speaker not in tuning)] += lw.count_errors(each.read_text(), search(chunks))
            before, after = (100 * (tuned + others).wer for tuned, others in errors)
            most = before if lm is None else 8.8 if subset == "other" else 0.95 * before
            unseen = f"{100 * errors[0, 1].wer:.2f} to {100 * errors[1, 1].wer:.2f}"
            figure = f"{before:.2f} to {after:.2f}; {unseen} on the speakers not tuned on"
            report(f"WER of {model} on {subset}", figure, f"at most {most:.2f}", after <= most)


def long():
    corpus = read_corpus(DATA / "librispeech" / "other")
    audio = np.concatenate([read_audio(each.audio, RATE) for each in corpus])
    chunks = list(lw.load_model(MODELS["wav2vec2"]).emission_chunks(as_source(audio, RATE)))
    said = " ".join(each.read_text() for each in corpus)
    before, after = (
        lw.count_errors(said, search(chunks)).wer for search in searches("wav2vec2", NOVELS_ARPA)
    )
    report(
        "WER of wav2vec2 on other as one recording", f"{before:.2%} to {after:.2%}", "lower", after < before
    )


def speed():
    import torch
    import transformers

    corpus, scores = read_corpus(DATA / "librispeech" / "other")[::10], emissions("wav2vec2", "other")
    clips = [replace(scores[each.id], sound=read_audio(each.audio, RATE)) for each in corpus]
    decoder, search = (
        lw.BeamDecoder(vocabulary("wav2vec2"), NOVELS_ARPA),
        searches("wav2vec2", NOVELS_ARPA)[1],
    )
    ours, _ = best_time(lambda: [search([clip]) for clip in clips], 2)

    network = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER, language="en", task="transcribe")
    start = time.perf_counter()
    with torch.inference_mode():
        for clip in clips:
            texts = [each.text.lower() for each in decoder.nbest(clip.log_probs, 16)]
            tokens = processor.tokenizer(texts, padding=True, return_tensors="pt").input_ids
            bands = processor(clip.sound, sampling_rate=RATE, return_tensors="pt").input_features
            memory = network.model.encoder(bands).last_hidden_state.expand(len(texts), -1, -1)
            network(encoder_outputs=(memory,), decoder_input_ids=tokens, use_cache=False).logits.log_softmax(
                2
            )
    theirs, seconds = time.perf_counter() - start, sum(clip.duration for clip in clips)
    figure = f"{seconds / ours:.0f}x real time, against {seconds / theirs:.1f}x for 16 texts in transformers"
    report("search and rescoring", figure, "faster", ours < theirs)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["prefix", "joint", "default", "small", "whisper", "long", "speed"]:
        globals()[part]()
