"""Which of a plan's cells get built."""

from collections.abc import Callable, Sequence

from ..catalog.store import Catalog
from ..errors import InputError
from .model import Plan, PlannedCell


def runnable(
    plan: Plan, catalog: Catalog, run_all: bool, say: Callable[[str], None]
) -> Sequence[PlannedCell]:
    for note in plan.notes:
        say(f"note: {note}")
    wanted = [planned for planned in plan.cells if run_all or not planned.ruled_out]
    cells = [planned for planned in wanted if catalog.components(planned.cell)]
    if unbuildable := len(wanted) - len(cells):
        say(f"note: cells left out, as a component was never published: {unbuildable}.")
    if not cells:
        reasons = [
            planned.findings[0].message for planned in reversed(plan.cells) if planned.ruled_out
        ]
        raise InputError(
            " ".join(["No cell is left to run.", *reasons[:1]]),
            "`tfmatrix plan` says why each is ruled out, and --all runs them anyway.",
        )
    return cells
