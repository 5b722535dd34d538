"""A GMM-HMM system: what `train hmm` makes."""

import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio import Audio, as_source
from latticework.models.features import CEPSTRA, FRAME_RATE, audible, mfcc_of_blocks
from latticework.models.gmm_hmm.aligner import BEAMS, Aligner, Alignment
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.projection import CONTEXT, DIMS, FrontEnd, SpeakerTransform, project
from latticework.models.protocol import AcousticModel, Search
from latticework.phones.phone_set import FIRST_SPEECH_PDF, SILENCE, STATES, PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.tree import ContextTree
from latticework.phones.utterance import utterance_graph
from latticework.vocabulary import Vocabulary

if TYPE_CHECKING:
    from latticework.graph.decoding import DecodingGraph
    from latticework.graph.sources import Grammar
    from latticework.io.lexicon import Lexicon
    from latticework.lm.ngram import NGramLM
    from latticework.search.graph import GraphDecoder

_Aligned = Sequence[tuple[np.ndarray, np.ndarray]]

_PRIOR_FRAMES = 100  # of the model's own statistics, so that one short file is a safe speaker
_ENOUGH_FRAMES = 20_000  # for one transform; more speech is sampled
_LEVELLED_FRAMES = 3_000  # at a time
_SPEECH_PER_PAUSE = 2  # frames, at the least


@dataclass(eq=False, repr=False)
class HmmModel(AcousticModel):
    """Scores the tied states of phones in context.

    Attributes:
        gmm: scores a speaker's adapted features if the model `is_adapted`, and else the plain ones.
        unadapted: scores the plain features. It is `gmm` itself unless the model `is_adapted`.
        silence_probability: of a pause between two words.
        make_pronouncer: called at the first use of `pronouncer`, since a large lexicon is slow to read.
        fingerprint: of the files with the GMM system and its lexicon.
        default_lm: a language model of the training transcripts, for when no other is named.
        is_levelled: whether its CMVN slides, for recordings in which the voice changes every few seconds.
    """

    sample_rate: int
    phones: PhoneSet
    tree: ContextTree
    transitions: Transitions
    front_end: FrontEnd
    gmm: Gmm
    unadapted: Gmm
    silence_probability: float
    make_pronouncer: Callable[[], Pronouncer]
    name: str = ""
    fingerprint: str = ""
    default_lm: Path | None = None
    is_levelled: bool = False

    subsampling = 1  # frames of cepstra for each frame of scores
    is_spiky = False
    rescore_weight = 1.5  # it is always the weaker model, however sure it is

    def __post_init__(self) -> None:
        self.stride = self.subsampling * self.sample_rate // FRAME_RATE

    def __repr__(self) -> str:
        phones, states = len(self.phones.bases), self.scored_tree.num_pdfs
        return f"<{type(self).__name__} of {phones} phones, {states:,} states>"

    @functools.cached_property
    def pronouncer(self) -> Pronouncer:
        return self.make_pronouncer()

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        """A name for each pdf: the phone, its state and the pdf's number. None of them is a blank."""
        owners = enumerate(self.scored_tree.owners().tolist())
        return Vocabulary(f"{self.phones.names[phone]}/{state}/{pdf}" for pdf, (phone, state) in owners)

    @property
    def scored_tree(self) -> ContextTree:
        """The tree whose pdfs `scores` has. `align` and `adapt` always use that of the GMMs."""
        return self.tree

    @property
    def is_adapted(self) -> bool:
        """Whether it does best with a second pass, after `adapt`."""
        return self.gmm is not self.unadapted

    @property
    def acoustic_scale(self) -> float:
        """What search multiplies the final scores by."""
        return self.gmm.acoustic_scale

    @property
    def first_pass_scale(self) -> float:
        """And the scores for a speaker who has no fMLLR transform yet."""
        return self.unadapted.acoustic_scale

    @property
    def reach(self) -> int:
        """How many frames of cepstra after its own a score depends on."""
        return CONTEXT

    @property
    def frame_scorer(self) -> "HmmModel":
        return self

    @property
    def phone_aligner(self) -> "HmmModel":
        return self

    def decoder_for(self, search: Search) -> "GraphDecoder":
        from latticework._runtime.rehearsal import expect_kernels
        from latticework.graph.cache import cached_graph
        from latticework.search.rehearsals import HMM_DECODING

        search.refuse_hotwords()
        expect_kernels(HMM_DECODING)
        graph = search.graph or cached_graph(self, self._own_lm() if search.lm is None else search.lm)
        # A hybrid shares its graph with the GMM system under it, but not its scale.
        return search.graph_decoder(graph, self.acoustic_scale)

    def compile_graph(
        self, grammar: "Grammar", lexicon: "Lexicon | None", closed: bool, progress: Callable[[str], None]
    ) -> "DecodingGraph":
        from latticework.graph.hmm import compile_hmm_graph

        return compile_hmm_graph(self, grammar.fst, grammar.lm, lexicon, progress)

    def _own_lm(self) -> "NGramLM":
        from latticework.lm.ngram import NGramLM

        if self.default_lm is None:
            raise OptionsError("an HMM model needs a language model or a graph: --lm, --lm-text or --graph")
        logging.getLogger("latticework").warning(
            "With no language model given, only the words and wording of the training transcripts are known."
        )
        return NGramLM.load(self.default_lm)

    def cepstra(self, audio: Audio, sample_rate: int | None = None) -> np.ndarray:
        """float32 [T, 13] for a file, or for an array of samples at `sample_rate`."""
        return self.cepstra_of(as_source(audio, sample_rate).blocks(self.sample_rate))

    def cepstra_of(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """`cepstra` for blocks of samples at the model's rate."""
        cepstra = mfcc_of_blocks(blocks, self.sample_rate)
        if not self.is_levelled:
            return cepstra
        pieces = np.array_split(cepstra, 1 + len(cepstra) // _LEVELLED_FRAMES)
        return np.concatenate([self.front_end.levelled(piece) for piece in pieces])

    def speaker(self, recordings: Sequence[np.ndarray]) -> SpeakerTransform:
        """A speaker's CMVN, from the cepstra of their recordings. It has no fMLLR transform yet."""
        return self.front_end.speaker([] if self.is_levelled else [*map(_checked, recordings)])

    def unadapted_speaker(self, recordings: Sequence[np.ndarray]) -> SpeakerTransform:
        """The transform that gives this model's best scores without a first pass."""
        return self.speaker(recordings)

    def features(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """float32 [T, 40] for the frames `start:end`."""
        start, end, _ = slice(start, end).indices(len(cepstra))
        return project(_checked(cepstra), self.front_end.matrix(speaker), start, max(start, end))

    def scores(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """Unscaled log-likelihoods, float32 [T, C], for the frames `start:end`."""
        return self.gmm_for(speaker).scores(self.features(cepstra, speaker, start, end))

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Unadapted scores, with each clip as a speaker of its own."""
        recordings = [self.cepstra_of([clip]) for clip in clips]
        return [self.scores(cepstra, self.speaker([cepstra])) for cepstra in recordings]

    def gmm_for(self, speaker: SpeakerTransform) -> Gmm:
        return self.unadapted if speaker.transform is None else self.gmm

    def align(
        self, cepstra: np.ndarray, speaker: SpeakerTransform, words: Sequence[str], beam: float = BEAMS[0]
    ) -> Alignment | None:
        """The best path through the words, or None if none fits, even with 16 times the beam."""
        graph = utterance_graph([*map(self.pronouncer.pronounce, words)], self.silence_probability)
        pdfs, features = self.tree.pdfs(*graph.contexts.T), self.features(cepstra, speaker)
        aligner = Aligner(graph, pdfs, self.transitions, self.gmm_for(speaker), features)
        return aligner.best_path([each * beam / BEAMS[0] for each in BEAMS])

    def adapt(self, speaker: SpeakerTransform, aligned: _Aligned) -> SpeakerTransform:
        """The speaker with an fMLLR transform, from pairs of cepstra and a pdf for each frame.

        Frames of noise and with the pdf -1 are skipped.
        """
        return self.fit_transform(speaker, aligned) if self.is_adapted else speaker

    def fit_transform(self, speaker: SpeakerTransform, aligned: _Aligned) -> SpeakerTransform:
        """`adapt`, also for a model that was not trained for it."""
        observed, pdfs = self._sample(SpeakerTransform(speaker.mean), aligned)
        transform = np.eye(DIMS, DIMS + 1) if speaker.transform is None else speaker.transform
        if len(pdfs) >= _PRIOR_FRAMES:
            adapted = (observed @ transform[:, :-1].T + transform[:, -1]).astype(np.float32)
            statistics = MapStatistics.of_frames(self.gmm, observed, self.gmm.follow(adapted, pdfs)[1])
            transform = (statistics + self._prior).best_map(transform)
        return SpeakerTransform(speaker.mean, transform)

    def _sample(self, speaker: SpeakerTransform, aligned: _Aligned) -> tuple[np.ndarray, np.ndarray]:
        """The features and pdfs of enough frames for a transform, spread evenly over the recordings."""
        if any(len(c) != len(path) or np.max(path, initial=0) >= self.gmm.num_pdfs for c, path in aligned):
            raise LatticeworkError(f"adapting needs a pdf below {self.gmm.num_pdfs} for each frame")
        telling = [_telling_frames(_checked(cepstra), np.asarray(path)) for cepstra, path in aligned]
        step = 1 + sum(map(len, telling)) // _ENOUGH_FRAMES
        features, pdfs = [np.empty((0, DIMS), np.float32)], [np.empty(0, np.int32)]
        for (cepstra, path), frames in zip(aligned, telling, strict=True):
            features.append(self.features(cepstra, speaker)[frames[::step]])
            pdfs.append(np.asarray(path, np.int32)[frames[::step]])
        return np.concatenate(features), np.concatenate(pdfs)

    @functools.cached_property
    def _prior(self) -> MapStatistics:
        counts = self.gmm.weights * (self.gmm.pdfs >= FIRST_SPEECH_PDF)
        return MapStatistics.expected(self.gmm, counts * (_PRIOR_FRAMES / counts.sum()))


def _telling_frames(cepstra: np.ndarray, pdfs: np.ndarray) -> np.ndarray:
    """The speech, and some of the pauses. A transform that never saw those can make them sound like words."""
    speech = np.flatnonzero(pdfs >= FIRST_SPEECH_PDF)
    pauses = np.flatnonzero((pdfs // STATES == SILENCE) & audible(cepstra))
    return np.concatenate([speech, pauses[:: 1 + _SPEECH_PER_PAUSE * len(pauses) // (len(speech) + 1)]])


def _checked(cepstra: np.ndarray) -> np.ndarray:
    if np.shape(cepstra)[1:] != (CEPSTRA,):
        raise LatticeworkError(f"cepstra have the shape [T, {CEPSTRA}], not {list(np.shape(cepstra))}")
    return np.ascontiguousarray(cepstra, np.float32)
