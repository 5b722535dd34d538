"""Names for labels."""

import functools
from collections.abc import ItemsView, Iterable, Iterator, Mapping

from latticework._runtime.files import StrPath, atomic_write
from latticework.errors import FileError, LatticeworkError
from latticework.io.lists import read_list

EPSILON = "<eps>"
EPSILON_NAMES = (EPSILON, "<epsilon>", "")
MAX_LABEL = 2**31 - 1


class SymbolTable(Mapping[int, str]):
    """An immutable map from labels to names. Label 0 is epsilon, whatever its name.

    >>> table = SymbolTable(["<eps>", "yes", "no"])
    >>> table[2], table.label("yes")
    ('no', 1)
    """

    def __init__(self, names: Iterable[str] | Mapping[int, str] = (EPSILON,)) -> None:
        """`names` maps labels to names, or lists the names of labels 0, 1, 2 and so on."""
        self._names = dict(names) if isinstance(names, Mapping) else dict(enumerate(names))
        if self._names and not 0 <= min(self._names) <= max(self._names) <= MAX_LABEL:
            raise LatticeworkError(f"the labels of a symbol table must lie between 0 and {MAX_LABEL}")

    def __getitem__(self, label: int) -> str:
        return self._names[label]

    def __iter__(self) -> Iterator[int]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def items(self) -> ItemsView[int, str]:
        return self._names.items()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, SymbolTable) and self._names == other._names)

    def __repr__(self) -> str:
        return f"<SymbolTable of {len(self):,} symbols>"

    @functools.cached_property
    def labels(self) -> Mapping[str, int]:
        """The map from names to labels."""
        return {name: label for label, name in self._names.items()}

    def has(self, name: str) -> bool:
        """Whether the name has a label. Those of epsilon always do."""
        return name in self.labels or name in EPSILON_NAMES

    def label(self, name: str) -> int:
        if not self.has(name):
            raise LatticeworkError(f"the symbol table has no {name!r}")
        return self.labels.get(name, 0)

    def extended(self, names: Iterable[str]) -> "SymbolTable":
        """This table, with labels after its last for those of `names` that it lacks."""
        fresh = [name for name in dict.fromkeys(names) if not self.has(name)]
        return SymbolTable(self._names | dict(enumerate(fresh, max(self, default=0) + 1))) if fresh else self

    @classmethod
    def load(cls, path: StrPath, encoding: str = "utf-8") -> "SymbolTable":
        """Read OpenFst's text format, such as Kaldi's words.txt: a name and a label on each line."""
        names: dict[int, str] = {}
        for number, line in enumerate(read_list(path, encoding), 1):
            name, _, field = line.replace("\t", " ").strip(" ").partition(" ")  # other spaces can be a name
            if (
                len(field := field.lstrip(" ")) <= 10
                and field.isdecimal()
                and (label := int(field)) <= MAX_LABEL
            ):
                if names.setdefault(label, name) != name:
                    raise FileError(path, f"label {label} already stands for {names[label]!r}", number)
            elif line.strip():
                raise FileError(path, f"expected a name and a label from 0 to {MAX_LABEL}", number)
        if not names:
            raise FileError(path, "the file is empty")
        return cls(names)

    def save(self, path: StrPath) -> None:
        with atomic_write(path) as file:
            file.write("".join(f"{as_field(name)} {label}\n" for label, name in self.items()).encode())


def names_of(labels: Iterable[int], table: SymbolTable | None) -> tuple[str | int, ...]:
    """Each label's name, or the label itself where it has none."""
    return tuple(labels) if table is None else tuple(table._names.get(label, label) for label in labels)


def is_number(field: str) -> bool:
    """Whether a field is a label or a state, written in digits."""
    return field.isascii() and field.isdecimal() and len(field) <= 10 and int(field) <= MAX_LABEL


def as_field(name: str) -> str:
    if not name.strip() or min(name) <= " ":
        raise LatticeworkError(f"the text format cannot hold the symbol {name!r}; use the binary format")
    return name
