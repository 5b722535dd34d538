"""Pictures of words in time: an alignment over its spectrogram, and a lattice."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, Recording, as_source
from latticework.models.features import FRAME_RATE, filterbank_blocks
from latticework.plot.style import (
    BEST,
    FAINT,
    FRAMES_SHOWN,
    WIDTH,
    label_width,
    plain_text,
    show_table,
    stretch,
    time_axis,
)
from latticework.search.lattice import Lattice
from latticework.transcript import Sound, Transcript

_SECONDS_SHOWN = 12
_SAMPLE_RATE, _BANDS = 16_000, 80
_NATS_SHOWN = 14  # of power: about 60 dB
_MOST_SPANS = 300  # in a tier; more cannot be told apart
_COLOURS = {"aligned": "#cfe0f7", "estimated": "#e2d6f7", "gap": "#c6ebe1"}
_LANES = 6
_LEAST_POSTERIOR = 0.001
_WORDS_SHOWN = 14

_Span = tuple[float, float, str, str]  # start, end, label, kind


def alignment(
    transcript: Transcript,
    audio: Audio | None = None,
    *,
    sample_rate: int | None = None,
    start: float = 0,
    end: float | None = None,
) -> Figure:
    """The words, gaps and phones of a transcript, under the mel spectrogram of its audio.

    Args:
        audio: a file, or samples at `sample_rate`. By default the transcript's own.
        start, end: the seconds to show; by default 12 of them.
    """
    sound = transcript.audio if audio is None else as_source(audio, sample_rate)
    if sound is None:
        raise LatticeworkError("a spectrogram needs the recording, and this transcript has none; give audio=")
    start, end = stretch(start, end, transcript.duration, _SECONDS_SHOWN, "seconds")
    tiers = {
        name: [span for span in spans if span[0] < end and span[1] > start]
        for name, spans in _tiers(transcript).items()
    }
    heights = [2.2] + [0.55] * len(tiers)
    figure, (top, *rows) = pyplot.subplots(
        len(heights),
        figsize=(WIDTH, sum(heights) + 0.5),
        height_ratios=heights,
        sharex=True,
        layout="constrained",
    )
    bands = _spectrogram(sound, start, end)
    show_table(top, bands, start, end, cmap="Greys", vmin=bands.max() - _NATS_SHOWN, vmax=bands.max())
    top.set(yticks=[], ylabel="0 to 8 kHz, in mels")
    time_axis(rows[-1], start, end, transcript.duration, "seconds")
    if len(tiers["words"]) <= _MOST_SPANS:
        edges = [time for span in tiers["words"] for time in span[:2]]
        top.vlines(edges, -0.5, _BANDS - 0.5, color=BEST, linewidth=0.6)
    for ax, (name, spans) in zip(rows, tiers.items(), strict=True):
        ax.set(yticks=[], ylim=(0, 1), ylabel=name)
        _draw_tier(ax, spans)
    return figure


def _tiers(transcript: Transcript) -> dict[str, list[_Span]]:
    words: list[_Span] = [(start, end, w.word, w.status) for start, end, w in transcript.timed_words()]
    words += [(gap.start, gap.end, f"[{gap.text}]", "gap") for gap in transcript.gaps]
    phones = [(p.start, p.end, p.phone, "aligned") for word in transcript.words for p in word.phones or ()]
    return {"words": sorted(words)} | ({"phones": phones} if phones else {})


def _spectrogram(sound: Sound, start: float, end: float) -> np.ndarray:
    """[T, bands] for a stretch. A file is read from there only."""
    if isinstance(sound, Recording):
        sound = replace(sound, start=sound.start + start, end=sound.start + end)
        start, end = 0, end - start
    first, last = int(start * FRAME_RATE), math.ceil(end * FRAME_RATE)
    kept, reached = [], 0
    for block in filterbank_blocks(sound.blocks(_SAMPLE_RATE), _SAMPLE_RATE, _BANDS):
        kept.append(block[max(first - reached, 0) : last - reached].copy())
        if (reached := reached + len(block)) >= last:
            break
    if not any(map(len, kept)):
        raise LatticeworkError("the audio has no sound in the stretch to show")
    return np.concatenate(kept)


def _draw_tier(ax: Axes, spans: list[_Span]) -> None:
    """Boxes with labels. A label takes the first of three lines that has room, or is left out."""
    boxes = [(start, end - start) for start, end, *_ in spans]
    is_legible = len(spans) <= _MOST_SPANS
    colours = [_COLOURS[kind] for *_, kind in spans]
    ax.broken_barh(boxes, (0, 1), facecolors=colours, edgecolor="white", linewidth=0.8 * is_legible)
    left, right = ax.get_xlim()
    taken = dict.fromkeys((0.5, 0.2, 0.8), -math.inf)
    for start, end, label, _ in spans if is_legible else ():
        start, end = max(start, left), min(end, right)
        room = max(int((end - start) / label_width("m", ax)), 20)
        label = label if len(label) <= room else label[: room - 1] + "…"
        middle, half = (start + end) / 2, label_width(label, ax) / 2
        if (line := next((y for y, edge in taken.items() if edge <= middle - half), None)) is not None:
            taken[line] = middle + half
            ax.text(middle, line, label, ha="center", va="center", clip_on=True, **plain_text())


class _Arc(NamedTuple):
    first: int
    last: int
    word: str
    posterior: float
    lane: int = 0


def lattice(lattice: Lattice, *, start: int = 0, end: int | None = None) -> Figure:
    """The words of a lattice as arcs in time, with their posteriors. The likeliest run along the bottom.

    Arcs that differ only in their context or in the timing of their word are drawn as one.

    Args:
        start, end: the frames to show; by default those of about 14 words.
    """
    length = int(lattice.frames[-1])
    later = [word.start for word in lattice.best().words if word.start > start][_WORDS_SHOWN:]
    usual = min(later[0] - start, FRAMES_SHOWN) if later else FRAMES_SHOWN
    start, end = map(int, stretch(start, end, length, usual, "frames"))
    arcs = _in_lanes(_merged_arcs(lattice, start, end), start, end)
    lanes = max((arc.lane for arc in arcs), default=0) + 1
    figure, ax = pyplot.subplots(figsize=(WIDTH, 1 + 0.42 * lanes), layout="constrained")
    time_axis(ax, start, end, length, "frames")
    ax.set(yticks=[], ylim=(-1, lanes))
    ax.spines[["left", "top", "right"]].set_visible(False)
    _draw_arcs(ax, arcs)
    _label_arcs(ax, arcs if len(arcs) <= _MOST_SPANS else [])
    return figure


def _label_arcs(ax: Axes, arcs: list[_Arc]) -> None:
    """A label that would cover a likelier one is left out, and so is a posterior of 100%."""
    left, right = ax.get_xlim()
    taken: list[tuple[int, float, float]] = []
    for arc in (arc for arc in arcs if arc.word):
        share = "" if arc.posterior >= 0.995 else f"{arc.posterior:.{int(arc.posterior < 0.01)}%}"
        middle = (max(arc.first, left) + min(arc.last, right)) / 2
        half = max(label_width(arc.word, ax), label_width(share, ax)) / 2
        if not any(lane == arc.lane and abs(middle - x) < 0.8 * (half + reach) for lane, x, reach in taken):
            taken.append((arc.lane, middle, half))
            height, side = (arc.lane + 0.06, "bottom") if arc.lane else (-0.15, "top")
            ax.text(middle, height, f"{arc.word}\n{share}".strip(), ha="center", va=side, **plain_text())


def _draw_arcs(ax: Axes, arcs: list[_Arc]) -> None:
    lines = []
    for first, last, _, _, lane in arcs:
        bend = min(0.3 * (last - first), label_width("m", ax))
        lines.append([(first, 0), (first + bend, lane), (last - bend, lane), (last, 0)])
    colours = [FAINT if arc.lane else BEST for arc in arcs]
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=[0.5 + 2.5 * arc.posterior for arc in arcs])
    )
    nodes = sorted({frame for arc in arcs for frame in (arc.first, arc.last)})
    ax.plot(nodes, [0] * len(nodes), "o", color="black", markersize=3)


def _merged_arcs(lattice: Lattice, start: int, end: int) -> list[_Arc]:
    """The arcs in a stretch, likeliest first. Each takes in those of its word across its middle."""
    firsts, lasts = lattice.frames[lattice.arcs["source"]], lattice.frames[lattice.arcs["target"]]
    shown = np.flatnonzero((firsts < end) & (lasts > start) & (firsts < lasts))
    shown = shown[np.argsort(-lattice.posteriors[shown], kind="stable")]
    columns = firsts, lasts, lattice.arcs["word"], lattice.posteriors
    by_middle: dict[tuple[int, int], _Arc] = {}
    for first, last, word, posterior in zip(*(column[shown].tolist() for column in columns), strict=True):
        keys = ((word, frame) for frame in range(first, last))
        key = next(filter(by_middle.__contains__, keys), (word, (first + last) // 2))
        host = by_middle.get(key, _Arc(first, last, lattice.words[word], 0))
        by_middle[key] = host._replace(posterior=host.posterior + posterior)
    likely = (arc for arc in by_middle.values() if arc.posterior >= _LEAST_POSTERIOR)
    return sorted(likely, key=lambda arc: -arc.posterior)


def _in_lanes(arcs: list[_Arc], start: int, end: int) -> list[_Arc]:
    """Each arc in the lowest lane that is free over its frames. One that finds none is left out."""
    is_taken, placed = np.zeros((_LANES, end - start), bool), []
    for arc in arcs:
        frames = slice(max(arc.first - start, 0), arc.last - start)
        if len(free := np.flatnonzero(~is_taken[:, frames].any(axis=1))):
            is_taken[free[0], frames] = True
            placed.append(arc._replace(lane=int(free[0])))
    return placed
