"""What the pictures share: sizes, colours, the stretch that is shown, and labels that stay text."""

import functools
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes

from latticework.errors import LatticeworkError
from latticework.io.formats.cues import columns

WIDTH = 11.0  # inches
FRAMES_SHOWN = 600
BEST, FAINT = "#d1495b", "#6b7280"

_MOST_CELLS = 1000  # along either side of an image; more would be lost between its pixels
_COLUMNS_ACROSS = 130  # of labels, in the width of the axes
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # the name by which Matplotlib before 3.11 knows the whole collection
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
)


@functools.cache
def plain_text() -> dict[str, Any]:
    """Properties of a label that shows Chinese, and takes `$` for a dollar and not for mathematics."""
    installed = set(font_manager.get_font_names())
    chinese = [name for name in _CHINESE_FONTS if name in installed]
    return {"fontfamily": ["DejaVu Sans", *chinese[:1]], "fontsize": 8, "parse_math": False, "usetex": False}


def label_width(text: str, ax: Axes) -> float:
    """About how much of the x axis a label takes."""
    return columns(text) * float(np.ptp(ax.get_xlim())) / _COLUMNS_ACROSS


def stretch(start: float, end: float | None, length: float, usual: float, unit: str) -> tuple[float, float]:
    """What to show of an input of this length. With no `end`, as much as can be read."""
    end = min(start + usual if end is None else end, length)
    if not 0 <= start < end:
        raise LatticeworkError(f"there is nothing to show from {start:g} to {end:g}, of {length:g} {unit}")
    return start, end


def time_axis(ax: Axes, start: float, end: float, length: float, unit: str) -> None:
    ax.set_xlim(start, end)
    ax.set_xlabel(unit if end - start == length else f"{unit} ({start:g} to {end:g} of {round(length, 1):,})")


def show_table(ax: Axes, table: np.ndarray, start: float, end: float, **colours: Any) -> Any:
    """Draw [T, rows] with time across and row 0 at the bottom. Cells of one pixel give their maximum."""
    extent = start, end, -0.5, table.shape[1] - 0.5
    for axis, size in enumerate(table.shape):
        if size > _MOST_CELLS:
            table = np.maximum.reduceat(table, np.arange(_MOST_CELLS) * size // _MOST_CELLS, axis)
    return ax.imshow(
        table.T, origin="lower", aspect="auto", extent=extent, interpolation="nearest", **colours
    )
