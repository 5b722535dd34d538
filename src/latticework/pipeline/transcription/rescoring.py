"""Searches that use an attention model: a CTC model's own decoder, or another model that rescores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio import read_audio
from latticework.models.protocol import AcousticModel, Decoder, OwnDecoder, Rescorer
from latticework.pipeline import Decoding
from latticework.pipeline.transcription.decoders import has_grammar
from latticework.pipeline.transcription.segments import Segment, cut_segments, join_segments
from latticework.search.attention import joint_decode
from latticework.search.greedy import greedy_decode
from latticework.search.options import checked_count, checked_option
from latticework.transcript import Emissions, Hypothesis
from latticework.vocabulary import Vocabulary

_Search = Callable[[Segment, int], list[Hypothesis]]
"""Up to n distinct texts for a segment, best first."""

_RIVALS = 64
# A text that trails by more than this many times the rescorer's weight is out of its reach.
_REACH = 12.0
_OWN_WEIGHT = 1.0
# Another model's weight rises with a CTC model's doubt: 1 less the mean confidence of a segment's words.
# In clear speech a rescorer would mostly respell names. It hears better where the first pass struggles.
_DOUBTS, _WEIGHTS = (0.07, 0.2), (0.15, 1.0)
# A network that punctuates is usually the better model of the two, and its doubt is often about a capital.
# So its text stands unless the rescorer prefers another by more than the margin, in nats.
_CAUTIOUS_WEIGHT, _MARGIN = 0.2, 2.0


@dataclass(frozen=True)
class SegmentSearch:
    """Searches a recording in segments of at most `longest_seconds`. `decoder` finds the pauses."""

    decoder: Decoder
    search: _Search
    longest_seconds: float

    def nbest(self, chunks: Iterable[Emissions], n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts for a recording, best first."""
        segments = cut_segments(chunks, self.longest_seconds, self.decoder)
        return join_segments(((each.start, self._texts(each, n)) for each in segments), checked_count(n))

    def _texts(self, segment: Segment, n: int) -> list[Hypothesis]:
        """A long pause is no sentence, and a grammar or an attention decoder would make one of it."""
        in_context = segment.in_context
        return [in_context] if in_context and not in_context.words else self.search(segment, n)


def prepare_attention(
    model: AcousticModel,
    decoder: Decoder,
    is_guided: bool,
    decoding: Decoding | None = None,
    rescorer: Rescorer | None = None,
    weight: float | None = None,
    beam: float | None = None,
) -> SegmentSearch | None:
    """The search that the options of `transcribe` ask for, or None if `decoder` is all of it.

    `is_guided` says that the decoder has a language model, hotwords or a graph. `rescorer` and `weight` are
    `rescore` and `rescore_weight`.
    """
    own = model.attention_decoder
    decoding = _checked_decoding(decoding, own is not None, is_guided)
    if weight is not None and rescorer is None:
        raise OptionsError("a rescoring weight needs a model to rescore with: give --rescore")
    whole = SegmentSearch(decoder, partial(_first_pass, decoder), np.inf)
    if own and decoding == "rescore":
        whole = _rescored_by(own, _OWN_WEIGHT, whole)
    elif own and decoding != "ctc":
        search = partial(_joint, own, model.vocabulary, 0 if decoding == "attention" else None, beam)
        whole = SegmentSearch(decoder, search, own.longest_seconds)
    if rescorer is None:
        return None if decoding == "ctc" else whole
    weight = model.rescore_weight if weight is None else checked_option("rescore_weight", weight, 0, 0, 100)
    if weight is not None or not model.vocabulary.is_punctuated:
        return _rescored_by(rescorer, weight, whole)
    if decoding == "ctc" and not is_guided and beam is None:
        whole = replace(whole, search=partial(_best_path_first, whole.search, model.vocabulary))
    return _rescored_by(rescorer, _CAUTIOUS_WEIGHT, whole, _MARGIN)


def _checked_decoding(decoding: Decoding | None, has_decoder: bool, is_guided: bool) -> Decoding:
    if decoding is None:
        return "ctc" if not has_decoder else "rescore" if is_guided else "joint"
    if decoding not in get_args(Decoding):
        raise OptionsError(f"decoding is {decoding!r}, not one of {', '.join(get_args(Decoding))}")
    if decoding != "ctc" and not has_decoder:
        raise OptionsError(
            f"{decoding} decoding needs a model trained with --attention-weight; "
            "for any other, try --rescore openai/whisper-base"
        )
    if decoding in ("attention", "joint") and is_guided:
        raise OptionsError(f"{decoding} decoding takes no language model, hotwords or graph; rescore does")
    return decoding


def _first_pass(decoder: Decoder, segment: Segment, n: int) -> list[Hypothesis]:
    found, in_context = decoder.nbest(segment.log_probs, n), segment.in_context
    if in_context is None or not has_grammar(decoder):
        return found
    holds_whole_phrases = found[0].is_complete and found[0].text == in_context.text
    return found if holds_whole_phrases else [replace(in_context, score=found[0].score)]


def _best_path_first(first: _Search, vocabulary: Vocabulary, segment: Segment, n: int) -> list[Hypothesis]:
    """The text to beat is the one that there would be with no rescoring."""
    found, path = first(segment, n), greedy_decode(segment.log_probs, vocabulary)
    return [replace(path, score=found[0].score), *(each for each in found if each.text != path.text)][:n]


def _joint(
    own: OwnDecoder,
    vocabulary: Vocabulary,
    ctc_weight: float | None,
    beam: float | None,
    segment: Segment,
    n: int,
) -> list[Hypothesis]:
    predictor = own.predictor(segment.audio.samples) if len(segment.log_probs) else None
    if predictor is None:
        return [greedy_decode(segment.log_probs, vocabulary)]
    return joint_decode(segment.log_probs, vocabulary, predictor, n, ctc_weight=ctc_weight, beam=beam)


def _rescored_by(
    rescorer: Rescorer, weight: float | None, first: SegmentSearch, margin: float = 0
) -> SegmentSearch:
    search = partial(_rescore, first.search, rescorer, weight, margin)
    return SegmentSearch(first.decoder, search, min(first.longest_seconds, rescorer.longest_seconds))


def _rescore(
    first: _Search, rescorer: Rescorer, weight: float | None, margin: float, segment: Segment, n: int
) -> list[Hypothesis]:
    """Each text gains `weight` times what the rescorer gives it over the first, less the `margin`."""
    found = first(segment, max(n, _RIVALS))
    weight = _weight_for(found[0]) if weight is None else weight
    in_reach = sum(each.score >= found[0].score - _REACH * weight for each in found[:_RIVALS])
    found = found[: max(n, in_reach)]
    if len(found) == 1:
        return found
    verdicts = rescorer.score_texts(
        read_audio(segment.audio, rescorer.sample_rate), [each.text for each in found]
    )
    if np.shape(verdicts) != (len(found),) or not np.isfinite(verdicts).all():
        raise LatticeworkError("the model that rescores did not give one finite score for each text")
    scores = np.array([each.score for each in found]) + weight * (verdicts - verdicts[0])
    scores[1:] -= weight * margin
    scores = np.minimum(scores, scores[:in_reach].max())  # so that the best does not depend on n
    return [replace(found[i], score=float(scores[i])) for i in np.argsort(-scores, kind="stable")[:n]]


def _weight_for(best: Hypothesis) -> float:
    doubt = 1 - sum(word.confidence for word in best.words) / len(best.words) if best.words else 0
    return float(np.interp(doubt, _DOUBTS, _WEIGHTS))
