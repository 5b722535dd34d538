"""Determinization, and the explanations of why it can fail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latticework._kernels.containers import MAX_SIZE, Growing
from latticework.errors import LatticeworkError
from latticework.fst.arrays import Arrays, built
from latticework.fst.core import Fst
from latticework.fst.semiring import Semiring, check_tolerance
from latticework.fst.strings import labels_of, spell_out
from latticework.fst.structure import connect, is_acyclic, keep_arcs, known_connected
from latticework.fst.subsets import (
    END,
    ClashError,
    Construction,
    GrowthError,
    Settings,
    construct,
    elements_of,
    new_construction,
)
from latticework.fst.symbols import SymbolTable, names_of

_STATES, _STATES_PER_ARC = 500_000, 10
_LABELS_SHOWN = 12


class DeterminizationError(LatticeworkError):
    """The FST has no deterministic equivalent, or none within the limit of states."""


def determinize(
    fst: Fst,
    semiring: Semiring | str = Semiring.TROPICAL,
    *,
    keep_best: bool = False,
    tolerance: float = 1 / 1024,
    max_states: int | None = None,
) -> Fst:
    """An equivalent FST with one path for each input.

    Arcs that read epsilon are removed on the way. The result has them only to write outputs: where one
    input label settles several, and where some are still owed at the end.

    Args:
        keep_best: where an input has several outputs, keep the best one instead of raising an error.
            For the tropical semiring only.
        tolerance: states whose pending scores differ by less may become one.
        max_states: when to give up. By default 500,000 plus 10 for each arc of the input.

    Raises:
        DeterminizationError: with an input that shows the cause.
    """
    sums = Semiring(semiring).sums
    if keep_best and sums:
        raise LatticeworkError("keep_best picks single paths, so it needs the tropical semiring")
    if max_states is None:
        max_states = _STATES + _STATES_PER_ARC * fst.num_arcs
    settings = Settings(sums, bool(keep_best), check_tolerance(tolerance), int(min(max_states, MAX_SIZE)))
    fst = connect(fst)
    if fst.start < 0:
        return fst
    epsilons = keep_arcs(fst, fst.arcs["ilabel"] == 0)
    growing = Growing(new_construction(fst, epsilons))
    try:
        work = growing.run(construct, fst.arrays, epsilons.arrays, fst.start, settings)
    except ClashError:
        raise DeterminizationError(_explain_clash(fst, growing.workspace)) from None
    except GrowthError:
        raise DeterminizationError(_explain_growth(fst, growing.workspace, max_states)) from None
    offsets, arcs, finals = spell_out(_with_end_state(built(work.result)), work.strings)
    return known_connected(replace(fst, offsets=offsets, arcs=arcs, finals=finals, start=0))


def _with_end_state(fst: Arrays) -> Arrays:
    ending = fst.arcs["target"] == END
    if not ending.any():
        return fst
    fst.arcs["target"][ending] = len(fst.finals)
    return Arrays(np.append(fst.offsets, fst.offsets[-1]), fst.arcs, np.append(fst.finals, np.float32(0)))


def _explain_clash(fst: Fst, work: Construction) -> str:
    inputs, outputs = _path_to_last(work)
    label, *owed = work.clash.tolist()
    first, second = (_quote(outputs + labels_of(work.strings, each), fst.output_symbols) for each in owed)
    return (
        f"the FST cannot be determinized: after the input {_quote([*inputs, label], fst.input_symbols)} "
        f"it can have written {first} or {second}, and nothing that follows tells them apart; "
        "add disambiguation symbols, or pass keep_best=True"
    )


def _explain_growth(fst: Fst, work: Construction, max_states: int) -> str:
    message = f"determinization gave up at the limit set by max_states={max_states:,}"
    if is_acyclic(fst):
        return f"{message}: the FST has too many distinct paths; prune it, or raise max_states"
    elements = elements_of(work.subsets, work.result.states.size[0])
    owed = sorted((labels_of(work.strings, output) for output in elements["output"].tolist()), key=len)
    if len(owed[-1]) > 3:
        rival = next(string for string in owed if string[:1] != owed[-1][:1])
        first, second = (_quote(string, fst.output_symbols) for string in (rival, owed[-1]))
        cause = f"it is still undecided between the outputs {first} and {second}"
    elif (spread := np.ptp(elements["score"])) > 0:
        cause = f"the scores of rival paths are {spread:,.6g} apart"
    else:
        return f"{message}: it has to track too many sets of states; raise max_states"
    return (
        f"{message}: after the input {_quote(_path_to_last(work)[0], fst.input_symbols)}, {cause}. "
        "An FST cannot be determinized if two cycles that one input reaches read the same labels "
        "with different scores or outputs"
    )


def _path_to_last(work: Construction) -> tuple[list[int], list[int]]:
    """The input and the output of a shortest path to the state that was being expanded."""
    offsets, arcs, finals = built(work.result)
    # States are numbered as they are found, so the first arc into each comes from an earlier one.
    _, discoveries = np.unique(np.append(0, arcs["target"]), return_index=True)
    parents = np.searchsorted(offsets, discoveries - 1, "right") - 1
    state, path = len(finals), []
    while state:
        path.append(discoveries[state] - 1)
        state = parents[state]
    steps = arcs.take(path[::-1])
    outputs = [label for string in steps["olabel"].tolist() for label in labels_of(work.strings, string)]
    return steps["ilabel"].tolist(), outputs


def _quote(labels: Sequence[int], table: SymbolTable | None) -> str:
    labels = [label for label in labels if label]
    half = _LABELS_SHOWN // 2
    if len(labels) <= _LABELS_SHOWN:
        names = names_of(labels, table)
    else:
        names = (*names_of(labels[:half], table), "...", *names_of(labels[-half:], table))
    return '"' + " ".join(map(str, names)) + '"'
