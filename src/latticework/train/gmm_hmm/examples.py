"""From clips to examples: choosing pronunciations, and long-audio segmentation."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from latticework.errors import LatticeworkError
from latticework.io.lexicon import Lexicon
from latticework.models.features import FRAME_RATE, audible
from latticework.phones.g2p import spelled_lexicon
from latticework.phones.phone_set import STATES, PhoneSet
from latticework.phones.pronouncer import UNKNOWN, Pronouncer, is_sound_tag
from latticework.phones.utterance import utterance_graph
from latticework.text import plain_words
from latticework.text.printed import words_alone
from latticework.train.data import MISMATCH, NO_WORDS, Clip, Report, count_frames, log
from latticework.train.gmm_hmm.flat_start import SENTENCE_FRAMES
from latticework.train.gmm_hmm.segmentation import Piece, find_pieces
from latticework.train.gmm_hmm.trainer import Example

_Sentence = tuple[Clip, list[str]]

_MOST_MISSING = 0.5
_THREE_MINUTES = 180 * FRAME_RATE
_LEAST_MATCHED = 1 / 3  # of a long recording; less can be chance


def new_pronouncer(lexicon: Lexicon | None, clips: Sequence[Clip]) -> Pronouncer:
    """For the lexicon or, with none, for the letters or pinyin of the transcripts."""
    if lexicon is None:
        spelled, phones = spelled_lexicon([plain_words(clip.text) for clip in clips])
        return Pronouncer(spelled, PhoneSet(phones), spells=True)
    has_tones = any(phone.endswith(("3", "4")) for phone in lexicon.phones)
    return Pronouncer.of(lexicon if has_tones else lexicon.without_stress())


def make_examples(clips: Sequence[Clip], pronouncer: Pronouncer, report: Report) -> list[Example]:
    """The clips, or the pieces of long ones, with the graphs of their words. Unusable ones are reported."""
    pronounce, examples = functools.cache(pronouncer.pronounce), []
    said = {clip.name: _spoken_words(clip.text, pronouncer) for clip in clips}
    counts = Counter(word for words in said.values() for word in words)
    unlisted = Counter({word: n for word, n in counts.items() if not pronouncer.pronounce(word, guess=False)})
    if unlisted.total() > _MOST_MISSING * counts.total():
        commonest = ", ".join(word for word, _ in unlisted.most_common(3))
        raise LatticeworkError(f"most words of the transcripts have no pronunciation, such as {commonest}")
    for word, count in unlisted.items():
        (report.guessed_words if pronounce(word) else report.missing_words)[word] = count
    report.skipped |= {clip.name: "it is silent" for clip in clips if not audible(clip.cepstra).any()}
    report.skipped |= {name: NO_WORDS for name, words in said.items() if not words}
    sounding = [clip for clip in clips if clip.name not in report.skipped]
    for clip, words in _sentences(sounding, said, pronouncer, report):
        variants = [*map(pronounce, words)]
        phones = sum(min(len(each.phones) for each in ways or UNKNOWN) for ways in variants)
        if len(clip.cepstra) < STATES * phones:
            report.leave_out(clip, "it is too short for its transcript")
        else:
            examples.append(Example(clip, words, utterance_graph(variants)))
    if not examples:
        raise report.nothing_left()
    return examples


def _spoken_words(text: str, pronouncer: Pronouncer) -> list[str]:
    """Without labels, and without tags other than those that are trained as noise."""
    return pronouncer.words(words_alone(text, lambda word: is_sound_tag(word) or pronouncer.is_word(word)))


def _sentences(
    clips: Sequence[Clip], said: dict[str, list[str]], pronouncer: Pronouncer, report: Report
) -> Iterator[_Sentence]:
    """The clips with their words. Where sentences suffice for a flat start, only the longest are cut."""
    in_sentences = count_frames([clip for clip in clips if len(clip.cepstra) <= SENTENCE_FRAMES])
    suffice = in_sentences >= min(_THREE_MINUTES, count_frames(clips) / 2)
    longest = _THREE_MINUTES if suffice else SENTENCE_FRAMES
    yield from ((clip, said[clip.name]) for clip in clips if len(clip.cepstra) <= longest)
    if long := [clip for clip in clips if len(clip.cepstra) > longest]:
        log.info("Cutting long recordings into sentences: %d", len(long))
        found = find_pieces([(clip.cepstra, said[clip.name]) for clip in long], pronouncer)
        for clip, pieces in zip(long, found, strict=True):
            yield from _cut(clip, said[clip.name], pieces, report)


def _cut(clip: Clip, words: list[str], pieces: list[Piece], report: Report) -> Iterator[_Sentence]:
    matched = sum(piece.frames.stop - piece.frames.start for piece in pieces if piece.matches)
    if matched < _LEAST_MATCHED * len(clip.cepstra) or not any(words[piece.words] for piece in pieces):
        report.leave_out(clip, MISMATCH)
        return
    for frames, spoken, matches in pieces:
        if not matches:
            report.leave_out_frames(clip.name, frames)
        elif own := words[spoken]:
            name, origin = f"{clip.name} at frame {frames.start}", (clip.name, frames)
            yield Clip(name, clip.speaker, " ".join(own), clip.cepstra[frames], origin), own
