"""Pictures of a CTC model's scores: its emissions, and the trellis of one text."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from latticework.errors import LatticeworkError
from latticework.plot.style import BEST, FRAMES_SHOWN, WIDTH, plain_text, show_table, stretch, time_axis
from latticework.search.words import require_vocabulary
from latticework.trellis.ctc import ctc_trellis
from latticework.trellis.forced import forced_align
from latticework.trellis.frames import as_matrix, checked_frames
from latticework.trellis.targets import as_integers, check_target
from latticework.vocabulary import Vocabulary

_MOST_ROWS = 50
_FEWEST_ROWS = 12
_ROW_HEIGHT = 0.135  # inches
_MOST_TRELLIS_CELLS = 20_000_000
_NATS_SHOWN = 40


def emissions(
    log_probs: Any,
    vocabulary: Vocabulary,
    path: ArrayLike | None = None,
    *,
    start: int = 0,
    end: int | None = None,
) -> Figure:
    """The probabilities of the likeliest tokens in `log_probs` [T, V], with a path over them.

    Args:
        path: a token for each frame, as from `forced_align`. By default the best of all paths.
        start, end: the frames to show; by default 600, or fewer if their tokens would not fit.
    """
    require_vocabulary(vocabulary)
    scores = as_matrix(log_probs, len(vocabulary))
    start, end = map(int, stretch(start, end, len(scores), _frames_that_fit(scores[start:]), "frames"))
    shown = _normalized(scores[start:end], vocabulary)
    if path is None:
        tokens = shown.argmax(axis=1)
    else:
        tokens = as_integers(path, "the path")
        if tokens.shape != (len(scores),) or not 0 <= tokens.min() <= tokens.max() < len(vocabulary):
            raise LatticeworkError(
                f"the path needs one token of the vocabulary for each of {len(scores)} frames"
            )
        tokens = tokens[start:end]
    rows = _rows(shown, tokens, vocabulary.blank)
    places = np.full(len(vocabulary), np.nan)
    places[rows] = np.arange(len(rows))

    figure, ax = pyplot.subplots(figsize=(WIDTH, 1 + _ROW_HEIGHT * max(len(rows), 8)), layout="constrained")
    image = show_table(ax, np.exp(shown[:, rows]), start, end, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="probability", pad=0.01, fraction=0.03)
    if end - start <= 2 * FRAMES_SHOWN:  # beyond that, the line would cover the picture
        size = 6 if end - start < 150 else 2
        ax.plot(np.arange(start, end) + 0.5, places[tokens], ".-", color=BEST, linewidth=0.5, markersize=size)
    ax.set_yticks(range(len(rows)), [_name(token, vocabulary) for token in rows], **plain_text())
    ax.set_ylabel(f"{len(rows)} of {len(vocabulary)} tokens")
    time_axis(ax, start, end, len(scores), "frames")
    return figure


def _frames_that_fit(scores: np.ndarray) -> int:
    """How many frames can be shown with a row for each of their best tokens, and some left for rivals."""
    firsts = np.sort(np.unique(scores[:FRAMES_SHOWN].argmax(axis=1), return_index=True)[1])
    return int(next(iter(firsts[_MOST_ROWS - 5 :]), FRAMES_SHOWN))


def _normalized(log_probs: Any, vocabulary: Vocabulary) -> np.ndarray:
    frames = checked_frames(log_probs, len(vocabulary), vocabulary.blank)
    return frames.scores - frames.normalizers[:, None]


def _rows(log_probs: np.ndarray, path: np.ndarray, blank: int) -> np.ndarray:
    """The blank, and then the path's tokens and their rivals in the order in which they are heard."""
    probabilities = np.exp(log_probs)
    weights = probabilities.sum(axis=0) + np.bincount(path, minlength=log_probs.shape[1])
    weights[blank] = np.inf
    count = np.clip(np.count_nonzero(weights > 0.05), _FEWEST_ROWS, _MOST_ROWS)
    others = np.argsort(-weights, kind="stable")[1:count]
    likely = probabilities[:, others]
    heard = (likely >= likely.max(axis=0) / 2).argmax(axis=0)
    return np.append(blank, others[np.argsort(heard, kind="stable")])


def _name(token: int, vocabulary: Vocabulary) -> str:
    return "blank" if token == vocabulary.blank else vocabulary.tokens[token].replace(" ", "␣")


def trellis(log_probs: Any, vocabulary: Vocabulary, target: str | ArrayLike) -> Figure:
    """α, β and γ for a target, a text or its tokens, over `log_probs` [T, V]. The line is Viterbi's path.

    Rows are the target's states: its tokens, and the blanks around them. α and β fall by hundreds of nats
    along a recording, so each frame is shown relative to its best state.
    """
    require_vocabulary(vocabulary)
    scores, blank = _normalized(log_probs, vocabulary), vocabulary.blank
    stretch(0, None, len(scores), len(scores), "frames")
    labels = check_target(
        _spell(target, vocabulary) if isinstance(target, str) else target, len(vocabulary), blank
    )
    if (cells := len(scores) * (2 * len(labels) + 1)) > _MOST_TRELLIS_CELLS:
        raise LatticeworkError(
            f"the trellis has {cells:,} cells, and a picture takes {_MOST_TRELLIS_CELLS:,}; "
            "give a stretch of the frames, with its own text"
        )
    states = _states(forced_align(scores, labels, blank).path, blank)
    tables = ctc_trellis(scores, labels, blank)

    height = np.clip(1.8 + _ROW_HEIGHT * len(labels), 3.5, 8.5)
    figure, axes = pyplot.subplots(1, 3, figsize=(WIDTH, height), sharey=True, layout="constrained")
    for ax, table in zip(axes, (tables.alpha, tables.beta), strict=False):
        relative = table - table.max(axis=1, keepdims=True)
        image = show_table(ax, relative, 0, len(scores), cmap="Blues", vmin=-_NATS_SHOWN, vmax=0)
    figure.colorbar(
        image, ax=axes[:2], location="bottom", label="nats from the frame's best", aspect=60, shrink=0.8
    )
    occupancy = np.exp(tables.alpha + tables.beta - tables.score)
    image = show_table(axes[2], occupancy, 0, len(scores), cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, ax=axes[2], location="bottom", label="probability", aspect=30, shrink=0.8)
    axes[2].plot(np.arange(len(states)) + 0.5, states, color=BEST, linewidth=0.8)
    for ax, title in zip(axes, ("α: from the start", "β: to the end", "γ: both"), strict=True):
        ax.set(title=title, xlabel="frames")
    _name_states(axes[0], labels, vocabulary)
    return figure


def _states(path: np.ndarray, blank: int) -> np.ndarray:
    """The row of each frame: 2u - 1 in the u-th label, and 2u in the blank after it."""
    in_label = path != blank
    return 2 * np.cumsum(in_label & (np.diff(path, prepend=blank) != 0)) - in_label


def _name_states(ax: Axes, labels: np.ndarray, vocabulary: Vocabulary) -> None:
    """Each token by its name. If they are too many, some of the words."""
    names = [(_name(token, vocabulary), index) for index, token in enumerate(labels)]
    if len(names) > _MOST_ROWS:
        names, spacing = [], len(labels) / _MOST_ROWS
        for word, first, _ in vocabulary.words(labels.tolist()):
            if not names or first - names[-1][1] >= spacing:
                names.append((word, first))
    ax.set_yticks([2 * index + 1 for _, index in names], [name for name, _ in names], **plain_text())


def _spell(text: str, vocabulary: Vocabulary) -> list[int]:
    """A text's tokens, each the longest that fits. Punctuation that the model lacks is left out."""
    starts = vocabulary.starts_word & ~vocabulary.ends_word
    tokens = {" " * bool(starts[token]) + piece: token for token, piece in enumerate(vocabulary.pieces)}
    tokens.pop("", None)
    rest = " ".join(vocabulary.match_case(text).split())
    if any(written[0] == " " != written for written in tokens):  # word pieces mark the first word too
        rest = " " + rest
    found, longest = [], max(map(len, tokens), default=0)
    while rest:
        fitting = next((rest[:size] for size in range(longest, 0, -1) if rest[:size] in tokens), "")
        if not fitting and rest[0].isalnum():
            raise LatticeworkError(f"the model has no token for {rest[0]!r}; write the text as it is spoken")
        found += [tokens[fitting]] if fitting else []
        rest = rest[len(fitting) or 1 :]
    return found
