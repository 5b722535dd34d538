"""Pictures, through Graphviz."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from latticework._runtime.files import StrPath, atomic_write
from latticework.errors import LatticeworkError
from latticework.fst.core import Fst
from latticework.fst.symbols import SymbolTable

# Graphviz takes minutes to lay out thousands of arcs.
_MOST_INLINE, _MOST_DRAWN = 300, 5000
_TIMEOUT_SECONDS = 60
_ESCAPES = str.maketrans(
    {"\\": "\\\\", '"': '\\"', "&": "&amp;"} | dict.fromkeys(map(chr, range(32)), "\ufffd")
)


def to_dot(fst: Fst) -> str:
    """The start is bold, and final states are double circles. Scores other than 0 follow a slash."""
    lines = ["digraph fst {", "rankdir=LR;", "node [shape=circle];"]
    for state, final in enumerate(fst.finals.tolist()):
        score, shape = (_score(final), ", shape=doublecircle") if final > -np.inf else ("", "")
        lines.append(f'{state} [label="{state}{score}"{shape}{", style=bold" * (state == fst.start)}];')
    acceptor = fst.is_acceptor
    for source, (ilabel, olabel, score, target) in zip(fst.sources.tolist(), fst.arcs.tolist(), strict=True):
        labels = _name(ilabel, fst.input_symbols) + (
            "" if acceptor else ":" + _name(olabel, fst.output_symbols)
        )
        lines.append(f'{source} -> {target} [label="{labels}{_score(score)}"];')
    return "\n  ".join(lines) + "\n}\n"


def draw(fst: Fst, path: StrPath) -> None:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in ("dot", "gv", "svg", "pdf", "png"):
        raise LatticeworkError(f"the name of a drawing must end in .dot, .svg, .pdf or .png, unlike {path}")
    picture = to_dot(fst).encode() if format in ("dot", "gv") else _render(fst, format)
    with atomic_write(path) as file:
        file.write(picture)


def notebook_picture(fst: Fst) -> str | None:
    """SVG; or None, which makes a notebook show the size, if the FST is large or Graphviz is missing."""
    if fst.num_states + fst.num_arcs > _MOST_INLINE or not shutil.which("dot"):
        return None
    return _render(fst, "svg").decode()


def _render(fst: Fst, format: str) -> bytes:
    if fst.num_states + fst.num_arcs > _MOST_DRAWN:
        raise LatticeworkError(f"a picture holds at most {_MOST_DRAWN:,} states and arcs; write a .dot file")
    program = shutil.which("dot")
    if program is None:
        raise LatticeworkError("drawing needs Graphviz's dot program; install Graphviz, or write a .dot file")
    try:
        source = to_dot(fst).encode()
        return subprocess.check_output([program, f"-T{format}"], input=source, timeout=_TIMEOUT_SECONDS)
    except (subprocess.SubprocessError, OSError) as error:
        raise LatticeworkError(f"Graphviz failed: {error}") from error


def _name(label: int, table: SymbolTable | None) -> str:
    return "ε" if label == 0 else (table or SymbolTable()).get(label, str(label)).translate(_ESCAPES)


def _score(score: float) -> str:
    return f"/{score:.4g}" if score else ""
