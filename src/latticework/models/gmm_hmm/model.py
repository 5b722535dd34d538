"""A GMM-HMM system: what `train hmm` makes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, as_source
from latticework.models.features import CEPSTRA, FRAME_RATE, audible, mfcc_of_blocks
from latticework.models.gmm_hmm.aligner import BEAMS, Aligner, Alignment
from latticework.models.gmm_hmm.fmllr import MapStatistics
from latticework.models.gmm_hmm.gmm import Gmm
from latticework.models.gmm_hmm.projection import CONTEXT, DIMS, FrontEnd, Speaker, project
from latticework.models.protocol import AcousticModel
from latticework.phones.phone_set import NOISE, SILENCE, STATES, PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer
from latticework.phones.tree import ContextTree
from latticework.phones.utterance import UtteranceGraph, utterance_graph
from latticework.vocabulary import Vocabulary

FIRST_SPEECH_COLUMN = (NOISE + 1) * STATES
"""In every tree, the columns before this one are those of silence and noise."""

_PRIOR_FRAMES = 100  # of the model's own statistics, which keep a transform sane on little speech
_ENOUGH_FRAMES = 20_000  # for one transform; more speech is sampled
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
    fingerprint: str = ""
    default_lm: Path | None = None

    def __post_init__(self) -> None:
        self.stride = self.sample_rate // FRAME_RATE

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.phones.bases)} phones, {self.gmm.num_columns:,} states>"

    @functools.cached_property
    def pronouncer(self) -> Pronouncer:
        return self.make_pronouncer()

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        """A name for each column: the phone, its state and the column's number. None of them is a blank."""
        owners = enumerate(self.tree.owners().tolist())
        return Vocabulary(f"{self.phones.names[phone]}/{state}/{column}" for column, (phone, state) in owners)

    @property
    def is_adapted(self) -> bool:
        """Whether it does best with a second pass, after `adapt`."""
        return self.gmm is not self.unadapted

    @property
    def acoustic_scale(self) -> float:
        """What search multiplies the final scores by."""
        return self.gmm.acoustic_scale

    @property
    def reach(self) -> int:
        """How many frames of cepstra on each side of its own a score depends on."""
        return CONTEXT

    def cepstra(self, audio: Audio, sample_rate: int | None = None) -> np.ndarray:
        """float32 [T, 13] for a file, or for an array of samples at `sample_rate`."""
        return self.cepstra_of(as_source(audio, sample_rate).blocks(self.sample_rate))

    def cepstra_of(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """`cepstra` for blocks of samples at the model's rate."""
        return mfcc_of_blocks(blocks, self.sample_rate)

    def speaker(self, recordings: Sequence[np.ndarray]) -> Speaker:
        """An unadapted voice, from the cepstra of its recordings."""
        return self.front_end.speaker([*map(_checked, recordings)])

    def unadapted_speaker(self, recordings: Sequence[np.ndarray]) -> Speaker:
        """The voice that gives this model's best scores without a first pass."""
        return self.speaker(recordings)

    def features(
        self, cepstra: np.ndarray, speaker: Speaker, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """float32 [T, 40] for the frames `start:end`."""
        start, end, _ = slice(start, end).indices(len(cepstra))
        return project(_checked(cepstra), self.front_end.matrix(speaker), start, max(start, end))

    def scores(
        self, cepstra: np.ndarray, speaker: Speaker, start: int = 0, end: int | None = None
    ) -> np.ndarray:
        """Unscaled log-likelihoods, float32 [T, C], for the frames `start:end`."""
        return self.gmm_for(speaker).scores(self.features(cepstra, speaker, start, end))

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Unadapted scores, with each clip as a speaker of its own."""
        recordings = [self.cepstra_of([clip]) for clip in clips]
        return [self.scores(cepstra, self.speaker([cepstra])) for cepstra in recordings]

    def gmm_for(self, speaker: Speaker) -> Gmm:
        return self.unadapted if speaker.transform is None else self.gmm

    def align(
        self, cepstra: np.ndarray, speaker: Speaker, words: Sequence[str], beam: float = BEAMS[0]
    ) -> Alignment | None:
        """The best path through the words, or None if none fits, even with 16 times the beam."""
        graph = utterance_graph([*map(self.pronouncer.pronounce, words)], self.silence_probability)
        return self.aligner(cepstra, speaker, graph).best_path([each * beam / BEAMS[0] for each in BEAMS])

    def aligner(self, cepstra: np.ndarray, speaker: Speaker, graph: UtteranceGraph) -> Aligner:
        columns, features = self.tree.columns(*graph.contexts.T), self.features(cepstra, speaker)
        return Aligner(graph, columns, self.transitions, self.gmm_for(speaker), features)

    def adapt(self, speaker: Speaker, aligned: Sequence[tuple[np.ndarray, np.ndarray]]) -> Speaker:
        """The speaker with an fMLLR transform, from pairs of cepstra and a column for each frame.

        Frames of noise and with the column -1 are skipped.
        """
        return self.fit_transform(speaker, aligned) if self.is_adapted else speaker

    def fit_transform(self, speaker: Speaker, aligned: Sequence[tuple[np.ndarray, np.ndarray]]) -> Speaker:
        """`adapt`, also for a model that was not trained for it."""
        observed, columns = self._sample(Speaker(speaker.mean), aligned)
        transform = np.eye(DIMS, DIMS + 1) if speaker.transform is None else speaker.transform
        if len(columns) >= _PRIOR_FRAMES:
            adapted = (observed @ transform[:, :-1].T + transform[:, -1]).astype(np.float32)
            statistics = MapStatistics.of_frames(self.gmm, observed, self.gmm.follow(adapted, columns)[1])
            transform = (statistics + self._prior).best_map(transform)
        return Speaker(speaker.mean, transform)

    def _sample(
        self, speaker: Speaker, aligned: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features and columns of enough frames for a transform, spread evenly over the recordings."""
        if any(len(c) != len(path) or np.max(path, initial=0) >= self.gmm.num_columns for c, path in aligned):
            raise LatticeworkError(f"adapting needs a column below {self.gmm.num_columns} for each frame")
        telling = [_telling_frames(_checked(cepstra), np.asarray(path)) for cepstra, path in aligned]
        step = 1 + sum(map(len, telling)) // _ENOUGH_FRAMES
        features, columns = [np.empty((0, DIMS), np.float32)], [np.empty(0, np.int32)]
        for (cepstra, path), frames in zip(aligned, telling, strict=True):
            features.append(self.features(cepstra, speaker)[frames[::step]])
            columns.append(np.asarray(path, np.int32)[frames[::step]])
        return np.concatenate(features), np.concatenate(columns)

    @functools.cached_property
    def _prior(self) -> MapStatistics:
        counts = self.gmm.weights * (self.gmm.columns >= FIRST_SPEECH_COLUMN)
        return MapStatistics.expected(self.gmm, counts * (_PRIOR_FRAMES / counts.sum()))


def _telling_frames(cepstra: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The speech, and some of the pauses. A transform that never saw those can make them sound like words."""
    speech = np.flatnonzero(columns >= FIRST_SPEECH_COLUMN)
    pauses = np.flatnonzero((columns // STATES == SILENCE) & audible(cepstra))
    return np.concatenate([speech, pauses[:: 1 + _SPEECH_PER_PAUSE * len(pauses) // (len(speech) + 1)]])


def _checked(cepstra: np.ndarray) -> np.ndarray:
    if np.shape(cepstra)[1:] != (CEPSTRA,):
        raise LatticeworkError(f"cepstra have the shape [T, {CEPSTRA}], not {list(np.shape(cepstra))}")
    return np.ascontiguousarray(cepstra, np.float32)
