"""The text side of training: choosing pronunciations, checking transcripts, and learning from alignments."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latticework.acoustic.aligner import BEAMS
from latticework.acoustic.features import audible
from latticework.errors import LatticeworkError
from latticework.hmm.phones import NOISE, SILENCE, STATES, PhoneSet
from latticework.hmm.pronouncer import UNKNOWN, Pronouncer
from latticework.hmm.spelling import spelled_lexicon
from latticework.hmm.utterance import NO_WORD, utterance_graph
from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.text import plain_words
from latticework.train.data import Clip, Report, with_progress
from latticework.train.trainer import Example, Trainer

_MOST_MISSING = 0.5
_PAUSE_PROBABILITIES = (0.05, 0.95)
_MISFIT_MARGIN, _MISFIT_RATIO = 3.5, 2.5  # another utterance's transcript misfits by about 5 more
_MISFIT_STEP, _MISFIT_FRAMES = 4, 2000  # every fourth frame is checked, and fewer of a long recording
_MISFIT_DOUBT = 5  # frames that are taken to fit, so that a single short word is not lightly condemned


def new_pronouncer(lexicon: Lexicon | None, clips: Sequence[Clip]) -> Pronouncer:
    """For the lexicon or, with none, for the letters or pinyin of the transcripts."""
    if lexicon is None:
        spelled, phones = spelled_lexicon([plain_words(clip.text) for clip in clips])
        return Pronouncer(spelled, PhoneSet(phones), spells=True)
    has_tones = any(phone.endswith(("3", "4")) for phone in lexicon.phones)
    lexicon = lexicon if has_tones else lexicon.without_stress()
    return Pronouncer(lexicon, PhoneSet(lexicon.phones), spells=False)


def make_examples(clips: Sequence[Clip], pronouncer: Pronouncer, report: Report) -> list[Example]:
    """The clips with the graphs of their words. Those that cannot hold their words are reported."""
    pronounce, examples, said = functools.cache(pronouncer.pronounce), [], 0
    for clip in clips:
        words = pronouncer.words(clip.text)
        variants, said = [*map(pronounce, words)], said + len(words)
        report.missing_words.update(word for word in words if not pronounce(word))
        if len(clip.cepstra) < STATES * sum(
            min(len(each.phones) for each in ways or UNKNOWN) for ways in variants
        ):
            report.skipped[clip.name] = "it is too short for its transcript"
        elif not audible(clip.cepstra).any():
            report.skipped[clip.name] = "it is silent"
        else:
            examples.append(Example(clip, words, utterance_graph(variants)))
    if report.missing_words.total() > _MOST_MISSING * said:
        commonest = ", ".join(word for word, _ in report.missing_words.most_common(3))
        raise LatticeworkError(f"most words of the transcripts have no pronunciation, such as {commonest}")
    if not examples:
        raise report.nothing_left()
    return examples


def reject_wrong_transcripts(trainer: Trainer) -> float:
    """Leave out the aligned examples that misfit far more than most do. Returns the usual misfit."""
    misfit = functools.partial(_misfit, trainer)
    misfits = with_progress("Checking transcripts", misfit, trainer.aligned)
    usual = float(np.median(misfits))
    limit = max(usual + _MISFIT_MARGIN, usual * _MISFIT_RATIO)
    # A path that an earlier model found, or a narrow beam, may be all that is wrong.
    suspects = [example for example, found in zip(trainer.aligned, misfits, strict=True) if found > limit]
    wrong = [each for each in suspects if not trainer.find_path(each, BEAMS[1:]) or misfit(each) > limit]
    trainer.reject(dict.fromkeys(wrong, "its transcript does not seem to match it"))
    return usual


def _misfit(trainer: Trainer, example: Example) -> float:
    """How far the frames of speech score below their best columns, on average.

    Unlike the likelihood itself, this hardly depends on the voice or the noise.
    """
    step = max(_MISFIT_STEP, len(example.columns) // _MISFIT_FRAMES)
    scores = trainer.model.gmm.scores(np.ascontiguousarray(trainer.features(example)[::step]))
    columns, best = example.columns[::step], scores.argmax(axis=1)
    losses = scores.max(axis=1) - scores[np.arange(len(scores)), columns]
    counted = (columns // STATES != NOISE) & (np.maximum(columns, best) // STATES != SILENCE)
    return float(losses[counted].sum() / (counted.sum() + _MISFIT_DOUBT))


def learn_pronunciations(trainer: Trainer) -> None:
    """Set the probabilities of pauses and of pronunciations from the alignments."""
    pronouncer = trainer.model.pronouncer
    chosen: Counter[tuple[str, int]] = Counter()
    pauses = 0
    for example in trainer.aligned:
        words, variants = example.graph.words[example.units], example.graph.variants[example.units]
        starts = np.flatnonzero(np.diff(words, prepend=-2))
        pauses += int((words[starts[1:-1]] == NO_WORD).sum())
        chosen.update((example.words[words[t]], variants[t]) for t in starts if words[t] != NO_WORD)

    heard: dict[str, Counter[tuple[int, ...]]] = {}
    for (word, variant), count in chosen.items():
        if len(ways := pronouncer.pronounce(word)) > 1:
            heard.setdefault(word.casefold(), Counter())[ways[variant].phones] += count

    def weighed(word: str) -> list[Pronunciation]:
        """The lexicon's own probability counts as one more hearing. The likeliest gets 1."""
        entries = pronouncer.lexicon[word]
        counts = [
            heard[word.casefold()][pronouncer.phones.of_word(names)] + prior for names, prior in entries
        ]
        return [
            Pronunciation(each.phones, round(n / (max(counts) or 1), 6))
            for each, n in zip(entries, counts, strict=True)
        ]

    changed = {word: weighed(word) for word in pronouncer.lexicon if word.casefold() in heard}
    learned = replace(pronouncer, lexicon=Lexicon({**pronouncer.lexicon, **changed}))
    gaps = sum(len(example.words) - 1 for example in trainer.aligned)
    probability = float(np.clip((pauses + 1) / (gaps + 2), *_PAUSE_PROBABILITIES))
    trainer.model = replace(trainer.model, make_pronouncer=lambda: learned, silence_probability=probability)
