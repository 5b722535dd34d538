"""Cutting recordings into a training set. `planning` chooses the clips, and `job` writes them."""

from dataclasses import dataclass

from latticework.errors import OptionsError
from latticework.pipeline.options import AlignmentOptions, option


@dataclass(frozen=True, kw_only=True)
class CuttingOptions(AlignmentOptions):
    """All that decides the clips, besides the audio and its text."""

    min_seconds: float = option(1.0, "The shortest clip.", min=0, metavar="SECONDS")
    max_seconds: float = option(20.0, "The longest clip.", min=0, metavar="SECONDS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.min_seconds < self.max_seconds:
            raise OptionsError("--min-seconds must be 0 or more, and less than --max-seconds")
