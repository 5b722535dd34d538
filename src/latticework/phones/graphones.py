"""G2P from a lexicon: a joint-sequence n-gram model (Bisani and Ney, 2008; Novak et al., 2016).

A graphone is a letter with the phones that it stands for, perhaps none. EM cuts each entry into graphones.
A Kneser-Ney model of those is a back-off FST from letters to phones, which a beam search composes with a
word. Words are read from their end, since an ending decides much about the vowels before it. The same
n-gram model holds the entries a second time, from their start and in other ids, to rescore the best paths.
"""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.io.lexicon import Lexicon
from latticework.io.lexicon_format import normalized
from latticework.lm.cache import Compiled, cached
from latticework.lm.corpus import BOS_ID, EOS_ID, MARKS, Corpus
from latticework.lm.kneser_ney import Training, estimate
from latticework.lm.levels import compile_levels
from latticework.lm.scorer import ROOT, Scorer, step
from latticework.phones.phone_set import SPECIAL_PHONES

_VERSION = 3  # of what is cached
_ORDER, _EM_PASSES = 8, 8
_CAUTION = 1.15  # a new word is less like the listed ones than those are like each other
_EM_ENTRIES = 20_000  # more teach it nothing
_LONGEST = 60  # letters
_MOST_PHONES = 6  # of one letter, as of a Chinese character
_PATHS, _BEAM = 16, 8.0
_FEW_SLOTS = 32
_LARGEST_TABLE = 1 << 24  # letters times strings of phones
_SLOW_FROM = 20_000  # words


class G2P:
    """Pronounces words as a lexicon would.

    >>> G2P.train(Lexicon({"ban": "B AE N", "tab": "T AE B", "nab": "N AE B"})).pronounce("bat")
    ('B', 'AE', 'T')
    """

    def __init__(self, model: Compiled) -> None:
        """The model's words are graphones in order, twice: a letter, and a space before each phone."""
        self._scorer, self._phones = model.scorer, [tuple(name[1:].split(" ")[1:]) for name in model.words]
        self._count = (len(model.words) - len(MARKS)) // 2
        self._ranges: dict[str, tuple[int, int]] = {}
        for index, name in enumerate(model.words[len(MARKS) : len(MARKS) + self._count], len(MARKS)):
            self._ranges[name[0]] = self._ranges.get(name[0], (index,))[0], index + 1

    @classmethod
    def train(cls, lexicon: Lexicon) -> "G2P":
        """The model of a lexicon that was loaded from a file is cached until the file changes."""
        if lexicon.path is None:
            return cls(_train(lexicon))
        return cls(cached(lexicon.path, f"G2P {_VERSION} {lexicon.encoding}", lambda: _train(lexicon)))

    def pronounce(self, word: str) -> tuple[str, ...]:
        """The likeliest phones; none if the lexicon lacks a letter. An unknown accent is dropped."""
        letters = [
            each for each in letters_of(word) if each in self._ranges or not unicodedata.combining(each)
        ]
        if not 0 < len(letters) <= _LONGEST or not all(each in self._ranges for each in letters):
            return ()
        paths = np.empty((_PATHS, len(letters)), np.int32)
        scores = _search(
            self._scorer, np.array([self._ranges[each] for each in letters[::-1]]), self._count, paths
        )
        for index in (-scores).argsort(kind="stable"):
            if said := [phone for each in paths[index, ::-1].tolist() for phone in self._phones[each]]:
                return tuple(said)
        return ()


def letters_of(word: str) -> str:
    """In one case, with accents and the parts of Hangul syllables as letters of their own."""
    return unicodedata.normalize("NFD", normalized(word).casefold())


def _train(lexicon: Lexicon) -> Compiled:
    if len(lexicon) > _SLOW_FROM:
        logging.getLogger("latticework").info("Learning from the lexicon how to pronounce other words")
    entries = [
        (letters[::-1], phones[::-1])
        for word, ways in lexicon.items()
        if 0 < len(letters := letters_of(word)) <= _LONGEST
        for phones, _ in ways
        if len(phones) <= _MOST_PHONES * len(letters) and SPECIAL_PHONES.keys().isdisjoint(phones)
    ]
    if not entries:
        raise LatticeworkError("the lexicon has no words to learn from")
    words, levels = estimate(_graphones(entries), Training(_ORDER, units="verbatim"), _CAUTION)
    return Compiled(words, len(levels), compile_levels(levels))


def _graphones(entries: list[tuple[str, tuple[str, ...]]]) -> Corpus:
    """Each entry as two sentences of graphones. Abbreviations, with far more phones, are left out."""
    most = max(int(np.ceil(np.percentile([len(phones) / len(word) for word, phones in entries], 98))), 2)
    shapes = defaultdict(list)
    for word, phones in entries:
        if len(phones) <= most * len(word):
            shapes[len(word), len(phones)].append((word, phones))
    names, lattices = _lattices([*shapes.values()], most)

    chances, stride = np.ones(len(names)), 1 + len(entries) // _EM_ENTRIES
    # Maximum likelihood alone would let a silent letter hand its phone to the next.
    sizes = np.array([name[1:].count(" ") for name in names])
    handicaps = 0.3 ** abs(sizes - 1)
    for _ in range(_EM_PASSES):
        counts = np.sum([_expected(each[..., ::stride], chances * handicaps) for each in lattices], 0) + 1e-3
        chances = counts / counts.sum() * 50  # so that long words do not underflow
    paths = [_best(each, np.log(chances * handicaps)) for each in lattices]

    used = sorted(np.unique(np.concatenate([each.ravel() for each in paths])), key=names.__getitem__)
    ids = np.zeros(len(names), np.int32)
    ids[used] = len(MARKS) + np.arange(len(used))
    rows = [each for path in paths for each in (ids[path.T], ids[path.T[:, ::-1]] + len(used))]
    stream = [np.pad(each, [(0, 0), (1, 1)], constant_values=(BOS_ID, EOS_ID)).ravel() for each in rows]
    return Corpus([*MARKS, *[names[index] for index in used] * 2], np.concatenate(stream))


def _lattices(
    groups: list[list[tuple[str, tuple[str, ...]]]], most: int
) -> tuple[list[str], list[np.ndarray]]:
    """The names of all graphones that can occur, and a lattice for each group of B entries.

    With L letters and P phones it is [L, most + 1, P + 1, B]: the graphone of letter i that has k phones and
    ends before phone j. Where j < k, that is meaningless.
    """
    chunks: dict[tuple[str, ...], int] = defaultdict(lambda: len(chunks))
    letters: dict[str, int] = defaultdict(lambda: len(letters))
    coded = []
    for group in groups:
        spans = [slice(max(j - k, 0), j) for k in range(most + 1) for j in range(len(group[0][1]) + 1)]
        said = np.array([[chunks[phones[span]] for span in spans] for _, phones in group])
        written = np.array([[letters[letter] for letter in word] for word, _ in group])
        coded.append((written.T[:, None, None], said.T.reshape(most + 1, -1, len(group))))
    pairs, lattices = _numbered(coded, (len(letters), len(chunks)))
    alphabet, strings = [*letters], [*chunks]
    return [" ".join([alphabet[row], *strings[column][::-1]]) for row, column in pairs.tolist()], lattices


def _numbered(
    indices: list[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The cells [N, 2] of a table that the indices name, in order, and the indices as numbers of those."""
    if shape[0] * shape[1] > _LARGEST_TABLE:  # with Chinese characters for letters, it would take gigabytes
        cells = [np.ravel_multi_index(pair, shape) for pair in indices]
        found = np.unique(np.concatenate([each.ravel() for each in cells]))
        return np.column_stack(np.divmod(found, shape[1])), [found.searchsorted(each) for each in cells]
    seen = np.zeros(shape, bool)
    for pair in indices:
        seen[pair] = True
    numbers = seen.cumsum(dtype=np.int32).reshape(shape) - 1
    return np.argwhere(seen), [numbers[pair] for pair in indices]


def _steps(lattice: np.ndarray) -> Iterator[tuple[int, int, slice, slice]]:
    """Each letter and number of phones, with the places among the phones where it can start and end."""
    letters, sizes, places, _ = lattice.shape
    for i in range(letters):
        for k in range(min(sizes, places)):
            yield i, k, slice(places - k), slice(k, None)


def _expected(lattice: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """How often each graphone occurs, by forward-backward."""
    weights, posteriors = chances[lattice], np.zeros(lattice.shape)
    forward, backward = np.zeros((2, len(lattice) + 1, *lattice.shape[2:]))
    forward[0, 0] = 1
    for i, k, start, end in _steps(lattice):
        forward[i + 1, end] += forward[i, start] * weights[i, k, end]
    backward[-1, -1] = 1 / forward[-1, -1].clip(1e-300)
    for i, k, start, end in reversed([*_steps(lattice)]):
        backward[i, start] += (onward := weights[i, k, end] * backward[i + 1, end])
        posteriors[i, k, end] = forward[i, start] * onward
    return np.bincount(lattice.ravel(), posteriors.ravel(), len(chances))


def _best(lattice: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[L, B], the graphones of the best paths. Whole scores make equal cuts tie exactly, as for "ll"."""
    best = np.full((len(lattice) + 1, *lattice.shape[1:]), -np.inf)  # by the size of the last graphone
    best[0, 0, 0], whole = 0, np.rint(1000 * scores)
    for i, k, start, end in _steps(lattice):
        best[i + 1, k, end] = best[i, :, start].max(axis=0) + whole[lattice[i, k, end]]
    entries, places, path = np.arange(lattice.shape[-1]), np.full(lattice.shape[-1], lattice.shape[2] - 1), []
    for i in reversed(range(len(lattice))):
        sizes = best[i + 1][:, places, entries].argmax(axis=0)
        path.append(lattice[i, sizes, places, entries])
        places = places - sizes
    return np.array(path[::-1])


@kernel
def _search(scorer: Scorer, ranges: np.ndarray, twin: int, paths: np.ndarray) -> np.ndarray:
    """Fill `paths` with the best strings of graphones, one of each of `ranges` [L, 2]. Returns scores.

    `twin` is what a graphone's id gains in the other direction.
    """
    shape = (len(ranges) + 1, _PATHS)
    scores = np.empty(shape)
    states, parents, graphones = (
        np.empty(shape, np.int32),
        np.empty(shape, np.int32),
        np.empty(shape, np.int32),
    )
    gains, targets = np.empty(scorer.states[ROOT].slots), np.empty(scorer.states[ROOT].slots, np.int32)
    scores[0, 0], states[0, 0], count = 0, scorer.slots[BOS_ID].target, 1
    for i in range(1, len(ranges) + 1):
        live, count, top = count, 0, -np.inf
        for parent in range(live):
            low, high, least = ranges[i - 1, 0], ranges[i - 1, 1], top - _BEAM - scores[i - 1, parent]
            _arcs(scorer, states[i - 1, parent], low, high, least, gains, targets)
            for graphone in range(low, high):
                score, state = scores[i - 1, parent] + gains[graphone], targets[graphone]
                if score <= top - _BEAM:
                    continue
                # It competes with the path in the same state or, if there is no room, with the worst.
                slot = worst = 0
                while slot < count and states[i, slot] != state:
                    worst = slot if scores[i, slot] < scores[i, worst] else worst
                    slot += 1
                slot = worst if slot == _PATHS else slot
                if slot == count or score > scores[i, slot]:
                    scores[i, slot], states[i, slot] = score, state
                    parents[i, slot], graphones[i, slot] = parent, graphone
                    count, top = max(count, slot + 1), max(top, score)
    for path in range(count):
        scores[-1, path] += step(scorer, states[-1, path], EOS_ID)[0]
        slot, state = path, scorer.slots[BOS_ID].target
        for i in range(len(ranges), 0, -1):
            paths[path, i - 1], slot = graphones[i, slot], parents[i, slot]
            gain, state = step(scorer, state, np.int32(paths[path, i - 1] + twin))
            scores[-1, path] += gain
        scores[-1, path] += step(scorer, state, EOS_ID)[0]
    return scores[-1, :count]


@inline(_nrt=False)
def _arcs(
    scorer: Scorer, state: int, low: int, high: int, least: float, gains: np.ndarray, targets: np.ndarray
) -> None:
    """`step` for the symbols `low:high` at once. A gain under `least` may come out as -inf.

    Long histories have few arcs, so their tables are read whole, and they are backed off from only once.
    """
    for symbol in range(low, high):
        gains[symbol] = -np.inf
    backed_off = 0.0
    while state != ROOT and scorer.states[state].slots <= _FEW_SLOTS and backed_off > least:
        entry = scorer.states[state]
        for index in range(entry.first, entry.first + entry.slots):
            slot = scorer.slots[index]
            if low <= slot.symbol < high and gains[slot.symbol] == -np.inf:
                gains[slot.symbol], targets[slot.symbol] = backed_off + slot.score, slot.target
        backed_off, state = backed_off + entry.backoff_score, entry.backoff
    for symbol in range(low, high if backed_off > least else low):
        if gains[symbol] == -np.inf:
            gain, targets[symbol] = step(scorer, state, symbol)
            gains[symbol] = backed_off + gain
