"""What every acoustic model offers. Code above `models` asks for a capability, and never for a kind."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from latticework._runtime.threads import core_count, map_ahead
from latticework.errors import OptionsError
from latticework.io.audio import Audio, as_source, loudness
from latticework.models.seams import Scored, stitched
from latticework.models.windows import Window, Windowing, cut_windows
from latticework.search.greedy import GreedyDecoder
from latticework.transcript import LOUDNESS_RATE, Emissions, FrameWord, Sound
from latticework.vocabulary import Vocabulary

if TYPE_CHECKING:
    from latticework.graph.decoding import DecodingGraph
    from latticework.graph.sources import Grammar
    from latticework.io.lexicon import Lexicon
    from latticework.lm.ngram import NGramLM
    from latticework.models.gmm_hmm.model import HmmModel
    from latticework.search.attention import Predictor
    from latticework.search.beam import BeamDecoder
    from latticework.search.graph import GraphDecoder
    from latticework.search.hotwords import Hotwords

Decoder: TypeAlias = "GreedyDecoder | BeamDecoder | GraphDecoder"

_MOST_AHEAD = 64  # windows
_SHORTEST_SECONDS = 0.025  # less than one analysis window gives no frames


class Search(NamedTuple):
    """What a user asks of the search. The graph fits the model.

    The fields are those of `transcribe`, but for `needs_rivals`: whether more than the best text is wanted.
    """

    lm: "NGramLM | None" = None
    hotwords: "Hotwords | None" = None
    graph: "DecodingGraph | None" = None
    beam: float | None = None
    lm_weight: float | None = None
    word_bonus: float | None = None
    needs_rivals: bool = False

    def graph_decoder(self, graph: "DecodingGraph", acoustic_scale: float | None = None) -> "GraphDecoder":
        from latticework.search.graph import GraphDecoder

        weights = {
            "acoustic_scale": acoustic_scale,
            "lm_weight": self.lm_weight,
            "word_bonus": self.word_bonus,
        }
        return GraphDecoder(graph, beam=self.beam, **weights)  # type: ignore[arg-type]

    def refuse_hotwords(self) -> None:
        if self.hotwords:
            raise OptionsError(
                "hotwords need a CTC model and no graph; "
                "put the phrases in the text of a language model instead"
            )


@runtime_checkable
class Rescorer(Protocol):
    """Takes clips of mono samples at `sample_rate` that last at most `longest_seconds`."""

    sample_rate: int
    longest_seconds: float

    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given the clip. The first pass's best text comes first."""


class OwnDecoder(Rescorer, Protocol):
    """An attention decoder that writes the same tokens as its model's CTC output."""

    def predictor(self, clip: np.ndarray) -> "Predictor | None":
        """None if the clip is silent, which leaves nothing to attend to."""


class Written(NamedTuple):
    """Words with the frames in their midst, their language, and the probability that it is spoken at all."""

    words: list[FrameWord]
    language: str
    chance: float


class Writer(Protocol):
    """Writes the text of a clip of up to 30 s by itself, with no scores to search."""

    def write(self, clip: np.ndarray, language: str | None) -> Written:
        """In the language with this BCP 47 tag, or else in the one that it hears."""

    def identify(self, clip: np.ndarray) -> dict[str, float]:
        """The probability of each language. Empty if it hears no speech."""


class AcousticModel(ABC):
    """Turns audio into emissions. A subclass scores short clips, and this class does the rest.

    Attributes:
        vocabulary: a token for each column.
        sample_rate: in Hz; audio is resampled to it.
        stride: samples per frame.
        name: its id or its folder, if it has one.
        languages: the tags of those that it knows, if it says.
        on_gpu: whether it runs on another device than the CPU.
        is_spiky: whether a sound shows in a frame or two, as with CTC, and not for as long as it lasts.
        windowing: how a long recording is cut for it.
        guesses_in_noise: whether it writes words of low probability for sounds that are not speech.
        rescore_weight: how much another model's opinion should count. None lets its own doubt decide.
    """

    vocabulary: Vocabulary
    sample_rate: int
    stride: int
    name = ""
    languages: Sequence[str] | None = None
    on_gpu = False
    is_spiky = True
    windowing = Windowing()
    guesses_in_noise = False
    rescore_weight: float | None = None

    @property
    def fingerprint(self) -> str:
        """Equal for two models exactly when a graph of one serves the other."""
        return self.vocabulary.fingerprint

    @property
    def attention_decoder(self) -> OwnDecoder | None:
        """Its own attention decoder, if it has one."""
        return None

    @property
    def frame_scorer(self) -> "HmmModel | None":
        """What scores each frame from its neighbours and a speaker's transform, if the model can."""
        return None

    @property
    def phone_aligner(self) -> "HmmModel | None":
        """What places the edges of phones, if the model can."""
        return None

    @property
    def writer(self) -> Writer | None:
        """What writes its texts, if they do not come from a search of its emissions."""
        return None

    def decoder_for(self, search: Search) -> Decoder:
        """The search that its scores need."""
        if search.graph is not None:
            search.refuse_hotwords()
            return search.graph_decoder(search.graph)
        if search == Search():
            return GreedyDecoder(self.vocabulary)
        from latticework.search.beam import BeamDecoder

        weights = search.beam, search.lm_weight, search.word_bonus
        return BeamDecoder(self.vocabulary, search.lm, search.hotwords, *weights)

    def compile_graph(
        self, grammar: "Grammar", lexicon: "Lexicon | None", closed: bool, progress: Callable[[str], None]
    ) -> "DecodingGraph":
        """What `latticework.compile_graph` does, once it has read its arguments."""
        from latticework.graph.ctc import compile_ctc

        return compile_ctc(self.vocabulary, grammar, lexicon, closed, progress)

    def fit_speaker(self, recordings: Sequence[Sound]) -> Any:
        """What `emission_chunks` should know of the speaker of these recordings, if anything."""
        return None

    @abstractmethod
    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Log-probabilities, float32 [T, V], for each clip of mono samples, in the order given."""

    def emissions(self, audio: Audio, sample_rate: int | None = None) -> Emissions:
        """The scores for a whole file, or for an array of samples at `sample_rate`."""
        return join_emissions(self.emission_chunks(as_source(audio, sample_rate)))

    def emission_chunks(self, source: Sound, speaker: Any = None) -> Iterator[Emissions]:
        """The scores for consecutive stretches of the audio, in memory that does not grow with it."""
        windows = cut_windows(source.blocks(self.sample_rate), self.sample_rate, self.stride, self.windowing)
        first = list(itertools.islice(windows, 2))
        # Each core takes whole windows, which is faster than sharing each layer's work. A lone window is
        # scored by the caller, who may have several threads for it.
        scored: Iterator[Scored] = map(self.score_window, first)
        if len(first) > 1:
            lead = min(2 * core_count(), _MOST_AHEAD)
            scored = map_ahead(self.score_window, itertools.chain(first, windows), lead)
        if self.windowing.in_speech:
            scored = stitched(scored, self.stride, self.vocabulary.blank)
        yield from itertools.starmap(self.kept_emissions, scored)

    def score_window(self, window: Window) -> Scored:
        if len(window.samples) < _SHORTEST_SECONDS * self.sample_rate:
            return window, np.empty((0, len(self.vocabulary)), np.float32)
        return window, self.score([window.samples])[0]

    def kept_emissions(self, window: Window, log_probs: np.ndarray) -> Emissions:
        """Of the scores of a whole window, those for the stretch that it keeps."""
        kept = window.samples[window.start : window.end]
        frames = log_probs[window.start // self.stride : -(-window.end // self.stride)]
        levels = loudness(kept, self.sample_rate)
        return Emissions(frames, levels, len(kept), self.stride, self.sample_rate, sound=kept)


def join_emissions(chunks: Iterable[Emissions]) -> Emissions:
    """Consecutive stretches, at least one, as a whole."""
    parts = [replace(chunk, sound=None) for chunk in chunks]
    # Each part's loudness is rounded up to whole values, and those excesses must not add up.
    edges = -(-np.cumsum([0, *(part.samples for part in parts)]) * LOUDNESS_RATE // parts[0].sample_rate)
    return replace(
        parts[0],
        log_probs=np.concatenate([part.log_probs for part in parts]),
        loudness=np.concatenate([part.loudness[:n] for part, n in zip(parts, np.diff(edges), strict=True)]),
        samples=sum(part.samples for part in parts),
    )
