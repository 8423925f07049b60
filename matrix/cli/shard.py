"""The `--shard` option."""

import re

import click

from ..plan.shards import MAX_SHARDS, Shard
from ..text import quoted


class ShardType(click.ParamType[Shard]):
    name = "shard"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> Shard:
        match = re.fullmatch(r"\s*(\d{1,99})\s*(?:/|of)\s*(\d{1,99})\s*", value)
        if not match:
            self.fail(f"{quoted(value)} is not a shard. Write 2/4 for the second of 4.", param, ctx)
        index, count = int(match[1]), int(match[2])
        if not 1 <= count <= MAX_SHARDS:
            self.fail(f"N in I/N counts the shards: from 1 to {MAX_SHARDS:,}.", param, ctx)
        if not 1 <= index <= count:
            known = f"they go from 1/{count} to {count}/{count}"
            self.fail(f"there is no shard {index}/{count}: {known}.", param, ctx)
        return Shard(index, count)


shard = click.option(
    "--shard",
    type=ShardType(),
    metavar="I/N",
    help="Only the I-th of N parts of the matrix, from 1/N to N/N.",
)


def nothing_in(shard: Shard) -> str:
    """The note for a shard with neither cells nor images."""
    return f"Shard {shard} is empty: the matrix has fewer than {shard.index} cells to run."
