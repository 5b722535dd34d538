"""What is learned from the transcripts: which are wrong, how their words were said, and their n-grams."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.lm.ngram import NGramLM
from latticework.models.gmm_hmm.aligner import BEAMS
from latticework.phones.phone_set import NOISE, SILENCE, STATES
from latticework.phones.pronouncer import Pronouncer, is_sound_tag
from latticework.phones.utterance import NO_WORD
from latticework.text import case_language, lower_case, upper_case
from latticework.train.data import MISMATCH, with_progress
from latticework.train.gmm_hmm.trainer import Example, Trainer

_PAUSE_PROBABILITIES = (0.05, 0.95)
_MARGIN = 3.0  # above the usual misfit; another sentence's transcript misfits by 3 to 8 more
_DOUBT = 150.0  # summed over a clip's frames: what a word can lose if one of its ends was cut off
_WORST_LOSS = 15.0  # of one frame
_CHECKED_FRAMES, _MOST_STEP = 100, 4  # of a longer clip, as few as every fourth frame is checked
_RIVALS, _RIVAL_RATIO = 30, 4  # the other texts that are tried, and how many times less one must misfit


class _Misfit(NamedTuple):
    """How far an example's frames of speech score below their best pdfs, and how many those are.

    Unlike the likelihood itself, this hardly depends on the speaker or the noise.
    """

    mean: float
    frames: int


def reject_wrong_transcripts(trainer: Trainer) -> float:
    """Leave out the aligned examples that misfit far more than most do. Returns the usual misfit."""
    measure = functools.partial(_misfit, trainer)
    misfits = with_progress("Checking transcripts", measure, trainer.aligned)
    usual = float(np.median([misfit.mean for misfit in misfits]))

    def is_beyond_doubt(misfit: _Misfit) -> bool:
        return misfit.mean > usual + max(_MARGIN, usual) + _DOUBT / misfit.frames

    # A path that an earlier model found, or a narrow beam, may be all that is wrong.
    suspects = compress(trainer.aligned, map(is_beyond_doubt, misfits))
    wrong = [
        each for each in suspects if not trainer.find_path(each, BEAMS[1:]) or is_beyond_doubt(measure(each))
    ]
    trainer.reject(dict.fromkeys(wrong, MISMATCH))
    return usual


def note_doubtful_transcripts(trainer: Trainer) -> None:
    """Where texts repeat, as digits or commands do, name the clips that another of them fits far better.

    One word is too little to be sure of, so they are kept.
    """
    by_text = {" ".join(example.words): example for example in trainer.aligned}
    counts = Counter(" ".join(example.words) for example in trainer.aligned)
    rivals = {text: by_text[text] for text, count in counts.most_common(_RIVALS) if count > 1}

    def likelier_text(example: Example) -> str | None:
        own = _misfit(trainer, example).mean
        for text, rival in rivals.items() if own > _MARGIN else ():
            retold = Example(example.clip, rival.words, rival.graph)
            if trainer.find_path(retold) and _misfit(trainer, retold).mean < own / _RIVAL_RATIO:
                return text
        return None

    checked = [example for example in trainer.aligned if " ".join(example.words) in rivals]
    found = zip(checked, with_progress("Checking transcripts", likelier_text, checked), strict=True)
    trainer.report.doubtful = {example.clip.name: text for example, text in found if text}


def _misfit(trainer: Trainer, example: Example) -> _Misfit:
    step = min(1 + len(example.pdfs) // _CHECKED_FRAMES, _MOST_STEP)
    scores = trainer.model.gmm.scores(np.ascontiguousarray(trainer.features(example)[::step]))
    pdfs, best = example.pdfs[::step], scores.argmax(axis=1)
    losses = (scores.max(axis=1) - scores[np.arange(len(scores)), pdfs]).clip(max=_WORST_LOSS)
    counted = (pdfs // STATES != NOISE) & (np.maximum(pdfs, best) // STATES != SILENCE)
    count = max(int(counted.sum()), 1)
    return _Misfit(float(losses[counted].sum()) / count, count * step)


def learn_pronunciations(trainer: Trainer) -> None:
    """Set the probabilities of pauses and of pronunciations from the alignments (Chen et al., 2015)."""
    pronouncer = trainer.model.pronouncer
    chosen: Counter[tuple[str, int]] = Counter()
    pauses = 0
    for example in trainer.aligned:
        words, variants = example.graph.words[example.units], example.graph.variants[example.units]
        starts = np.flatnonzero(np.diff(words, prepend=-2))
        pauses += int((words[starts[1:-1]] == NO_WORD).sum())
        chosen.update((example.words[words[t]], variants[t]) for t in starts if words[t] != NO_WORD)

    said: dict[str, Counter[tuple[int, ...]]] = {}
    for (word, variant), count in chosen.items():
        if len(ways := pronouncer.pronounce(word)) > 1:
            for headword in pronouncer.lexicon.headwords(word):
                said.setdefault(headword, Counter())[ways[variant].phones] += count

    def weighed(word: str) -> list[Pronunciation]:
        """The lexicon's own probability counts as one more occurrence. The likeliest gets 1."""
        entries = pronouncer.lexicon[word]
        counts = [said[word][pronouncer.phones.of_word(names)] + prior for names, prior in entries]
        shares = [round(count / (max(counts) or 1), 6) for count in counts]
        return [Pronunciation(each.phones, share) for each, share in zip(entries, shares, strict=True)]

    changed = {word: weighed(word) for word in said}
    learned = replace(pronouncer, lexicon=Lexicon({**pronouncer.lexicon, **changed}))
    gaps = sum(len(example.words) - 1 for example in trainer.aligned)
    probability = float(np.clip((pauses + 1) / (gaps + 2), *_PAUSE_PROBABILITIES))
    trainer.model = replace(trainer.model, make_pronouncer=lambda: learned, silence_probability=probability)


def transcript_lm(sentences: Sequence[Sequence[str]], pronouncer: Pronouncer) -> NGramLM:
    """A trigram of the words as the lexicon spells them. If it has one case alone, the transcripts' counts.

    OOV words are kept, since the user may yet add them to the lexicon. Unlisted tags and symbols are not.
    """
    counts = Counter(word for words in sentences for word in words)
    names = {
        word: (pronouncer.lexicon.headwords(word) or [word])[0]
        for word in counts
        if pronouncer.is_word(word) or (any(map(str.isalnum, word)) and not is_sound_tag(word))
    }
    listed = "\n".join(word for word in pronouncer.lexicon if not is_sound_tag(word))
    if listed in (listed.lower(), listed.upper()):
        leaning = sum(n * (1 if word.isupper() else -(word != word.upper())) for word, n in counts.items())
        in_case, language = upper_case if leaning > 0 else lower_case, case_language(listed)
        names = {word: in_case(name, language) for word, name in names.items()}
    spelled = ([names[word] for word in words if word in names] for words in sentences)
    return NGramLM.train(spelled, units="verbatim")
