"""Running a model over many utterances, so that one bad file does not stop the rest."""

from collections.abc import Callable, Iterator, Sequence

from latticework.acoustic.model import AcousticModel
from latticework.errors import FileError, LatticeworkError
from latticework.io.corpus import Utterance
from latticework.transcript import Emissions, Transcript

Search = Callable[[Utterance, Iterator[Emissions]], Transcript]
"""Makes an utterance's transcript from its emissions, which arrive in consecutive chunks."""


def run_corpus(
    utterances: Sequence[Utterance], model: AcousticModel, search: Search
) -> Iterator[tuple[Utterance, Transcript | FileError]]:
    """Each utterance in order, as soon as it is done, with its transcript or with what went wrong."""
    streams = model.emission_streams(item.audio for item in utterances if item.fault is None)
    for utterance in utterances:
        result: Transcript | FileError
        try:
            result = utterance.fault or search(utterance, next(streams))
        except FileError as error:
            result = error
        except LatticeworkError as error:
            result = FileError(utterance.audio.path, str(error))
        yield utterance, result
