"""What was pushed where: `<results>/publications/<cell id>/<id>.json`, never changed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints, ValidationError

from ..files import write_atomically
from ..values import Frozen
from .model import Name
from .store import MAX_BYTES, Problem

# Images without ptxas have a results folder of their own, inside the main one.
WITHOUT_PTXAS = "without-ptxas"
# These end up in commands that people copy, and in `docker run $(...)`.
RepositoryName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/-]{0,254}$")]
DIGEST = r"^sha256:[0-9a-f]{64}$"
Digest = Annotated[str, StringConstraints(pattern=DIGEST)]
Tag = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$")]


class Publication(Frozen):
    """It says where an image is. Only records say whether that image is good."""

    format: Literal[1] = 1
    id: Name  # made like a run's, and its file's name
    time: AwareDatetime
    cell: Name
    image_id: str  # as in the records of the image
    repository: RepositoryName
    digest: Digest
    tag: Tag  # the immutable one
    moving_tags: tuple[Tag, ...] = ()  # those that were pointed at it then

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"


@dataclass(frozen=True, slots=True)
class Published:
    publications: tuple[Publication, ...]  # oldest first
    problems: tuple[Problem, ...]


def write_publication(results: Path, publication: Publication) -> Path:
    path = results / "publications" / publication.cell / f"{publication.id}.json"
    write_atomically(path, publication.model_dump_json(indent=1) + "\n")
    return path


def read_publications(results: Path) -> Published:
    found, problems = [], []
    for path in sorted(results.glob("publications/*/[!.]*.json")):
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf")
            found.append(Publication.model_validate_json(content))
        except (OSError, ValidationError):
            place = path.relative_to(results).as_posix()
            remedy = "Upgrade tfmatrix, restore it from git, or delete it and publish again."
            problems.append(Problem(place, "It is not a publication that can be read.", remedy))
    return Published(tuple(sorted(found, key=lambda each: (each.time, each.id))), tuple(problems))
