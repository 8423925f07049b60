"""What the shards of a matrix install, beside cells dealt out in turn. Needs no engine."""

import sys
from collections.abc import Sequence

from tfmatrix.catalog.store import Catalog, load_catalog
from tfmatrix.plan.disk import estimate
from tfmatrix.plan.matrixfile import load_matrix
from tfmatrix.plan.model import PlannedCell
from tfmatrix.plan.planner import make_plan
from tfmatrix.plan.shards import PROBING_BYTES, Shard, shard_of


def describe(shards: Sequence[Sequence[PlannedCell]], catalog: Catalog) -> str:
    sizes = [estimate(cells, catalog, "none").component_bytes for cells in shards]
    work = [size + len(cells) * PROBING_BYTES for size, cells in zip(sizes, shards, strict=True)]
    return (
        f"{sum(sizes) / 1e9:.0f} GB, {min(map(len, shards))} to {max(map(len, shards))} cells, "
        f"most work {max(work) / 1e9:.0f} ({max(work) * len(work) / sum(work):.2f} of the mean)"
    )


def main(name: str = "full") -> None:
    catalog = load_catalog()
    plan = make_plan(load_matrix(name), catalog)
    running = [planned for planned in plan.cells if not planned.ruled_out]
    for count in (n for n in (1, 2, 3, 4, 8, 16, 32) if n <= len(running)):
        plans = [shard_of(plan, catalog, Shard(n + 1, count), False) for n in range(count)]
        shards = [[planned for planned in each.cells if not planned.ruled_out] for each in plans]
        in_turn = [running[n::count] for n in range(count)]
        print(f"{count}: {describe(shards, catalog)}; in turn: {describe(in_turn, catalog)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
