"""What an HMM model hears in a recording, given its text.

The search runs through a trigram of the text itself, which all but forces the text onto speech that matches
it. Its rival is a word that stands for any sound, and scores a little less than the best free string of
phones. Speech that the text lacks comes out as that word, or as words of the text in the wrong order.
"""

import bisect
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from latticework._runtime.rehearsal import expect_kernels
from latticework.graph.grammar import ngram_grammar
from latticework.graph.hmm import hmm_graph
from latticework.lm.ngram import NGramLM
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.phone_loop import PhoneLoop
from latticework.models.gmm_hmm.projection import SpeakerTransform
from latticework.models.protocol import join_emissions
from latticework.phones.phone_set import NOISE, SILENCE, STATES
from latticework.phones.pronouncer import IN_PHRASE, UNKNOWN, Pronouncer, Variant
from latticework.pipeline.adaptation import AdaptedEmissions, AdaptingModel, Labeller
from latticework.pipeline.alignment.confusion_network import ConfusionNetwork, Spikes, Tokens, as_slots
from latticework.pipeline.alignment.reading import Reading
from latticework.pipeline.alignment.spelling import Alphabet, Script, Spelling, spoken_letters, wildcards
from latticework.search.graph import GraphDecoder
from latticework.search.rehearsals import HMM_DECODING
from latticework.text import is_han, plain_words
from latticework.transcript import Emissions, FrameWord
from latticework.trellis.edits import TIGHT, WORD_START
from latticework.vocabulary import Vocabulary

_ANY_SOUND = NOISE  # the token of that word
_PAUSE = (Variant((SILENCE,)),)  # what a punctuation mark says
_ANY_SOUND_COST = 11.0  # in log-likelihood, for each frame
_LONGEST_PHONE = 50  # frames; a longer sound is not speech
_PHONES_PER_LETTER = 0.6
_BEAM = 16
_SYLLABLE_WEIGHT = 1.4  # of the text, where words are so short that skipping one costs little
_AROUND = 25  # frames on each side of a token over which contrast is averaged


@functools.lru_cache(maxsize=1)
def listener(model: HmmModel) -> AdaptingModel:
    """The GMM system of a model, which for a hybrid is the better judge of boundaries."""
    expect_kernels(HMM_DECODING)
    parts = {field.name: getattr(model, field.name) for field in fields(HmmModel)}
    system = replace(HmmModel(**parts), make_pronouncer=lambda: model.pronouncer)
    loop = PhoneLoop(system)

    def first_pass(cepstra: np.ndarray, speaker: SpeakerTransform) -> Labeller:
        """Free phones, since no part of the text is known yet to belong to this clip."""
        pdfs = loop.best_path(system.scores(cepstra, speaker)).pdfs
        return lambda _: pdfs

    return AdaptingModel(system, first_pass)


class Phones(Alphabet):
    """A model's families of phones as letters. The tokens are the families, and then the words of one text.

    Attributes:
        tokens: of each word as written, with its spoken forms. Words that sound alike share one.
        said: the token of each word of the text.
        variants: the pronunciations of each token that stands for words.
    """

    chinese_weight = 1

    def __init__(self, model: HmmModel, reading: Reading) -> None:
        self.model, family = model, model.phones.family
        names = dict(zip(family.tolist(), model.phones.names, strict=True))
        pieces = [names[number].rstrip("0123456789") or names[number] for number in range(len(names))]
        self.tokens: dict[tuple[str, tuple[str, ...]], int] = {}
        known: dict[Sequence[Variant], int] = {UNKNOWN: _ANY_SOUND, _PAUSE: SILENCE}
        spellings = [[number] * (number > NOISE) for number in range(len(names))]
        keys = [(token.text, forms) for token, forms in zip(reading.tokens, reading.forms, strict=True)]
        for word, forms in dict.fromkeys(keys):
            variants = pronounce(model.pronouncer, word, forms if reading.language else ())
            self.tokens[word, forms] = known.setdefault(variants, len(pieces))
            if self.tokens[word, forms] == len(pieces):
                pieces.append(" ".join(plain_words(word)) or word)
                spellings.append([each for each in family[list(variants[0].phones)].tolist() if each > NOISE])
        self.said = np.array([self.tokens[key] for key in keys])
        self.variants = {token: variants for variants, token in known.items() if token != SILENCE}
        vocabulary = Vocabulary([f"▁{piece}" for piece in pieces], blank=SILENCE)
        super().__init__(vocabulary, spellings, _initials(model))

    def spell(self, word: str, forms: tuple[str, ...], weight: int) -> tuple[list[Spelling], bool]:
        """The search has chosen among a word's pronunciations, and here the first stands for them all."""
        if (token := self.tokens[word, forms]) == _ANY_SOUND:
            least, most = _wildcards_needed(word)
            return [wildcards(least, max(most, 1), WORD_START)], False
        letters = filter(None, self.spellings[token].tolist())
        spelling = [(letter, TIGHT if index else WORD_START, False) for index, letter in enumerate(letters)]
        return [spelling], bool(spelling)


def with_readings(reading: Reading, pronouncer: Pronouncer) -> Reading:
    """A Chinese character's reading in its phrase becomes its spoken form."""
    if not pronouncer.has_phrases:
        return reading
    characters = [next(filter(is_han, token.text), " ") for token in reading.tokens]
    edges = [0, *(np.flatnonzero(reading.breaks) + 1).tolist()]
    found = [each for a, b in pairwise(edges) for each in pronouncer.readings("".join(characters[a:b]))]
    forms = [(new,) if new else old for new, old in zip(found, reading.forms, strict=True)]
    return replace(reading, forms=forms)


def pronounce(pronouncer: Pronouncer, word: str, forms: tuple[str, ...]) -> tuple[Variant, ...]:
    """The pronunciations of a word, and the first of each of its spoken forms."""
    if not (pronouncer.is_word(word) or _wildcards_needed(word)[1]):
        return _PAUSE
    is_number = forms and not pronouncer.is_word(word) and any(map(str.isdigit, word))
    variants = [*(() if is_number else pronouncer.pronounce(word))]
    variants += [variant for form in forms for variant in pronouncer.pronounce(form)[:1]]
    if forms and forms[0].startswith(IN_PHRASE):  # it comes first, and alone has the say on the tone
        sounds = [tuple(pronouncer.phones.family[list(each.phones)]) for each in variants]
        variants = [
            variants[-1],
            *(each for each, own in zip(variants, sounds, strict=True) if own != sounds[-1]),
        ]
    speech = tuple(dict.fromkeys(each for each in variants if max(each.phones) > NOISE))
    return speech or (
        _PAUSE if variants and all(max(each.phones) == SILENCE for each in variants) else UNKNOWN
    )


@functools.lru_cache(maxsize=1)
def _initials(model: HmmModel) -> set[str]:
    return {word[:1] for word in model.pronouncer.lexicon}


def _wildcards_needed(word: str) -> tuple[int, int]:
    """The least and the most phones that it takes to say a word. None for a punctuation mark."""
    least, most = map(sum, zip(*map(spoken_letters, word), strict=True))
    return round(least * _PHONES_PER_LETTER), round(most * _PHONES_PER_LETTER)


class Scored(NamedTuple):
    """What forced alignment needs of a recording of T frames.

    Attributes:
        emissions: without `log_probs`.
        free_scores: [T], along the best free string of phones.
        gains: [T], by how much those beat silence.
        free_phones: [2, N], the family and the first frame of each of those.
        offsets: the first frame of each chunk, and then T.
        chunks: for each, what makes its features.
    """

    emissions: Emissions
    free_scores: np.ndarray
    gains: np.ndarray
    free_phones: np.ndarray
    offsets: list[int]
    chunks: list[Callable[[], np.ndarray]]

    def frames(self, seconds: np.ndarray) -> np.ndarray:
        frames = np.rint(seconds * self.emissions.sample_rate / self.emissions.stride).astype(int)
        return frames.clip(0, len(self.free_scores))

    def free_text(self, span: np.ndarray, phones: Phones) -> str | None:
        """The free phones that begin within a span of seconds."""
        families = self.free_phones[0, slice(*np.searchsorted(self.free_phones[1], self.frames(span)))]
        return " ".join(phones.vocabulary.pieces[each] for each in families[families > NOISE]) or None

    def features(self, start: int, end: int) -> np.ndarray:
        first, stop = bisect.bisect(self.offsets, start) - 1, bisect.bisect_left(self.offsets, end)
        joined = np.concatenate([make() for make in self.chunks[first:stop]])
        return joined[start - self.offsets[first] : end - self.offsets[first]]


def recognize(chunks: Iterable[Emissions], script: Script, phones: Phones) -> tuple[ConfusionNetwork, Scored]:
    """Take in a `listener`'s emissions for consecutive stretches, at least one. Their scores are changed."""
    stream, loop = _decoder(script, phones).stream(), PhoneLoop(phones.model)
    past, features, free, gains, offsets = [], [], [], [], [0]
    for chunk in cast(Iterable[AdaptedEmissions], chunks):
        path, contrast = loop.best_path(chunk.log_probs), _contrast(chunk.log_probs)
        gains.append(path.scores - chunk.log_probs[:, :STATES].max(axis=1))
        chunk.log_probs[:, NOISE * STATES : (NOISE + 1) * STATES] = path.scores[:, None] - _ANY_SOUND_COST
        stream.advance(chunk.log_probs)
        past.append(chunk.without_scores())
        features.append(chunk.features)
        free.append(
            (path.scores, contrast, path.families[path.begins], offsets[-1] + np.flatnonzero(path.begins))
        )
        offsets.append(offsets[-1] + len(path.scores))
    scores, contrasts, families, starts_of_phones = map(np.concatenate, zip(*free, strict=True))
    sound = Scored(
        join_emissions(past),
        scores,
        np.concatenate(gains),
        np.stack([families, starts_of_phones]),
        offsets,
        features,
    )
    found = _tokens(stream.finish().words, families.tolist(), [*starts_of_phones.tolist(), offsets[-1]])
    tokens, starts, ends = np.array([*found], int).reshape(-1, 3).T
    is_speech = np.repeat(families > NOISE, np.diff(starts_of_phones, append=len(scores)))
    certainty = _certainty(contrasts / _clear_contrast(phones.model), is_speech, starts, ends)
    spikes = Spikes(starts, ends - starts, tokens[:, None], np.zeros((len(tokens), 1), "f"), certainty)
    return as_slots(spikes, sound.emissions, Tokens.of(phones)), sound


def _contrast(scores: np.ndarray) -> np.ndarray:
    """By how much each frame's best pdf beats a typical one. Noise makes all pdfs score alike."""
    return scores.max(axis=1) - np.median(scores[:, :: 1 + scores.shape[1] // 64], axis=1)


@functools.lru_cache(maxsize=1)
def _clear_contrast(model: HmmModel) -> float:
    """That of frames drawn from the model itself, which clean speech about equals."""
    gmm, rng = model.gmm, np.random.default_rng(0)
    drawn = rng.integers(len(gmm.means), size=500)
    frames = rng.normal(gmm.means[drawn], np.sqrt(gmm.variances[drawn])).astype(np.float32)
    return float(np.median(_contrast(gmm.scores(frames))))


def _certainty(
    contrasts: np.ndarray, is_speech: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The mean contrast, up to 1, of the speech in and around each token. A GMM has no posterior to trust."""
    edges = np.stack([starts - _AROUND, ends + _AROUND]).clip(0, len(contrasts))
    total, count = (
        np.diff(np.append(0, np.cumsum(each))[edges], axis=0)[0]
        for each in (contrasts * is_speech, is_speech)
    )
    return np.minimum(total / np.maximum(count, 1), 1)


def _decoder(script: Script, phones: Phones) -> GraphDecoder:
    """Its words are the numbers of the tokens."""
    texts = [phones.said[~script.is_mark & kept] for kept in (~script.is_aside, True)]
    lines = dict.fromkeys(" ".join(map(str, text.tolist())) for text in texts)
    lm = NGramLM.train([*lines, f"{_ANY_SOUND} {_ANY_SOUND}"], order=3)
    pronunciations = {str(token): variants for token, variants in phones.variants.items()}
    graph = hmm_graph(phones.model, ngram_grammar(lm), pronunciations)
    weight = _SYLLABLE_WEIGHT if "Chinese" in phones.scripts else 1.0
    return GraphDecoder(graph, beam=_BEAM * weight, lm_weight=weight, lattice_beam=0)


def _tokens(
    words: Sequence[FrameWord], families: list[int], edges: list[int]
) -> Iterator[tuple[int, int, int]]:
    """Each token with its frames. The free phones, which lie between `edges`, stand for any sound."""
    for word in words:
        if int(word.word) != _ANY_SOUND:
            yield int(word.word), word.start, word.end
            continue
        for phone in range(bisect.bisect(edges, word.start) - 1, bisect.bisect_left(edges, word.end)):
            start, end = edges[phone : phone + 2]
            is_speech = families[phone] != SILENCE and end - start <= _LONGEST_PHONE
            if is_speech and word.start <= (start + end) // 2 < word.end:
                yield families[phone], max(start, word.start), min(end, word.end)
