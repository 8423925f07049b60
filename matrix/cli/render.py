"""`tfmatrix render`: the cells' Dockerfiles."""

import json
from pathlib import Path

import click

from ..catalog.store import load_catalog
from ..errors import InputError
from ..files import write_atomically
from ..images.dockerfile import render_dockerfile
from ..plan.matrixfile import load_matrix
from ..plan.planner import make_plan
from ..plan.selection import runnable
from . import options


@click.command("render")
@options.matrix
@options.only
@options.run_all
@options.base
@click.option(
    "--out",
    type=click.Path(file_okay=False, allow_dash=True, path_type=Path),
    default="rendered",
    show_default=True,
    help="Writes OUT/<cell id>/Dockerfile. With -, prints one cell's Dockerfile.",
)
@options.as_json
def command(
    matrix: str, only: tuple[str, ...], run_all: bool, base: str | None, out: Path, as_json: bool
) -> None:
    """Write a Dockerfile for each cell. Needs no engine."""
    loaded = load_matrix(matrix)
    catalog = load_catalog().with_packages(loaded.packages)
    plan = make_plan(loaded, catalog, only)
    cells = runnable(plan, catalog, run_all, lambda note: click.echo(note, err=True))
    dockerfiles = {p.cell.id: render_dockerfile(p.cell, catalog, base or plan.base) for p in cells}
    if str(out) == "-":
        if len(cells) > 1:
            raise InputError(f"--out - prints one cell, not {len(cells)}.", "Pick it with --only.")
        click.echo(dockerfiles[cells[0].cell.id], nl=False)
        return
    paths = {id: out / id / "Dockerfile" for id in dockerfiles}
    for id, path in paths.items():
        write_atomically(path, dockerfiles[id])
    listed = [{"id": id, "dockerfile": str(path)} for id, path in paths.items()]
    click.echo(json.dumps({"cells": listed}) if as_json else "\n".join(map(str, paths.values())))
