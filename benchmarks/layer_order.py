"""What pulling many images costs under each order of their layers, from the catalog's sizes.

Docker keeps a layer once for each chain of parents, so images share only their common first layers.
"""

from collections.abc import Sequence
from itertools import permutations

from tfmatrix.catalog.model import Component
from tfmatrix.catalog.store import load_catalog
from tfmatrix.images.dockerfile import LAYERS
from tfmatrix.plan.matrixfile import load_matrix
from tfmatrix.plan.planner import make_plan


def gigabytes(images: Sequence[Sequence[Component]], order: Sequence[str]) -> float:
    stacks = (sorted(image, key=lambda part: order.index(part.kind)) for image in images)
    chains = {tuple(stack[: depth + 1]) for stack in stacks for depth in range(len(stack))}
    return float(sum(chain[-1].installed_bytes for chain in chains) / 1e9)


def main() -> None:
    catalog = load_catalog()
    kinds = [kind for kind in LAYERS if kind not in ("libdevice", "packages")]
    for name in ("default", "upstream", "full"):
        cells = make_plan(load_matrix(name), catalog).cells
        images = [catalog.components(each.cell) for each in cells if not each.ruled_out]
        costs = sorted((gigabytes(images, order), order) for order in permutations(kinds))
        print(
            f"{name}: {len(images)} images take {gigabytes(images, kinds):.1f} GB. "
            f"The best order takes {costs[0][0]:.1f} ({' '.join(costs[0][1])}), "
            f"and the worst {costs[-1][0]:.1f}."
        )


if __name__ == "__main__":
    main()
