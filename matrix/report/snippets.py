"""The Dockerfiles and commands that the page offers, in pieces that many cells share."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field

from ..catalog.model import Component
from ..catalog.store import Catalog
from ..errors import InputError
from ..images.dockerfile import DEFAULT_BASE, fingerprint, render_dockerfile
from ..images.pip_line import pip_script
from ..images.recipe import NO_BASE
from ..plan.nodes import is_image_reference
from ..records.model import Subject
from ..values import Cell

ID_PLACEHOLDER = "ID-OF-THE-CELL"  # stands for it in a piece; the page puts the id in
_STAGE = "\n\n# "
# The last stage lists its cell's packages, so no two are the same as a whole.
_IMAGE_PIECE = re.compile(r"(?= nvidia-|    tfmatrix\.|    org\.opencontainers\.image\.title)")


@dataclass(frozen=True)
class _ReadOnce(Catalog):
    """Hundreds of cells share a few dozen locks."""

    locks: dict[str, str] = field(default_factory=dict)

    def lock(self, component: Component) -> str:
        if component.name not in self.locks:
            self.locks[component.name] = super().lock(component)
        return self.locks[component.name]


class Snippets:
    """`base` is the matrix file's. `file` is its name, where it adds packages or scripts."""

    def __init__(self, catalog: Catalog, base: str | None, file: str | None = None) -> None:
        # A cell goes by its id where it can, since a reader may not have the matrix file.
        self._choice = ["-m", file, "--only", ID_PLACEHOLDER] if file else ["-m", ID_PLACEHOLDER]
        self._scripts = ["-m", file] if file else []
        self._catalog, self._base = _ReadOnce(**vars(catalog)), base
        self._texts: dict[tuple[str, str | None], str] = {}
        self._earlier: dict[tuple[object, ...], bool] = {}

    def dockerfile(self, cell: Cell) -> list[str]:
        """Empty where this catalog cannot build the cell, as with a record from a newer one."""
        *stages, image = self._text(cell, self._base).replace(cell.id, ID_PLACEHOLDER).split(_STAGE)
        return [*(stage + _STAGE for stage in stages), *filter(None, _IMAGE_PIECE.split(image))]

    def pip(self, cell: Cell) -> list[str]:
        try:
            return (pip_script(cell, self._catalog) or "").splitlines(keepends=True)
        except InputError:  # a lock is missing
            return []

    def command(self, verb: str, *options: str) -> str:
        base = ["--base", self._base] if self._base else []
        return shlex.join(["tfmatrix", verb, *self._choice, *base, *options])

    def repeat(self, subject: Subject, *options: str) -> str:
        if subject.kind == "foreign":
            name = subject.image or ""
            name = name if is_image_reference(name) else "IMAGE"
            return shlex.join(["tfmatrix", "probe", name, *self._scripts, *options])
        keep = "all" if subject.kind == "image" else "none"
        command = ["tfmatrix", "run", *self._choice, *options, "--force", "--keep", keep]
        if subject.engine == "host":
            command += ["--engine", "host"]
        elif subject.engine == "kubernetes":
            command += ["--engine", "kubernetes", "--registry", "REPO"]
        # A bootstrapped base stands in for the default, and no command can name it.
        if (used := subject.base) and not used.bootstrapped_with:
            command += [] if used.reference == DEFAULT_BASE else ["--base", used.reference]
        return shlex.join(command)

    def is_earlier(self, cell: Cell, subject: Subject) -> bool:
        """Whether the run's fingerprint differs from the one that it would have today."""
        used = subject.base
        if used is None and subject.engine != "host":
            return False  # it ended before it had a base
        key = (cell.id, subject.fingerprint, used)
        if key not in self._earlier:
            # The run may have been given its base, or have taken it by default.
            named = used.reference if used and not used.bootstrapped_with else None
            bases = dict.fromkeys((self._base, None, named))
            texts = (self._text(cell, base) for base in bases)
            prints = (fingerprint(text, used.id if used else NO_BASE) for text in texts)
            self._earlier[key] = subject.fingerprint not in prints and self._catalog.knows(cell)
        return self._earlier[key]

    def _text(self, cell: Cell, base: str | None) -> str:
        key = (cell.id, base)
        if key not in self._texts:
            self._texts[key] = ""
            with suppress(InputError):
                if self._catalog.knows(cell):
                    self._texts[key] = render_dockerfile(cell, self._catalog, base)
        return self._texts[key]
