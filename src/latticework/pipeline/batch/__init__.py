"""Running a job over a corpus. A kind of job is one class that follows `Job`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from latticework.io.audio import Recording
    from latticework.io.corpus import Utterance


class Group(NamedTuple):
    """Utterances that share something, which is prepared once from these recordings, and their texts."""

    name: str
    recordings: Sequence["Recording"]
    texts: Sequence[str] = ()


class Product(NamedTuple):
    """The content of an utterance's file, and what a run's summary should know of it, as JSON values."""

    content: bytes
    findings: dict[str, Any]


class Job(Protocol):
    """Settings, which are small and can be pickled. Threads share what `load` returns."""

    def fingerprint(self) -> str:
        """Changes with any setting that can change a result. It is found without loading."""

    def portable(self) -> "Job":
        """The same job for a process with another working directory. Raises if there can be none."""

    def text(self, utterance: "Utterance") -> str:
        """What a result depends on besides the settings, the audio and the group."""

    def groups(self, utterances: Sequence["Utterance"]) -> dict[str, Group]:
        """The group of each utterance that has one, by its id."""

    def load(self) -> Any:
        """The slow step, which each process takes once."""

    def threads_per_process(self) -> int | None:
        """Asked after `load`: how many threads one process can keep busy. None keeps the work in this one."""

    def prepare(self, loaded: Any, group: Group) -> Any:
        """What the group's utterances share."""

    def run(
        self, loaded: Any, utterance: "Utterance", shared: Any, watch: Callable[[float], None]
    ) -> Product:
        """`shared` is None without a group. `watch` is told the seconds that are done, and may raise."""
