"""Records on disk: `<results>/records/<cell id>/<target id>/<run>.json`."""

import errno
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from pydantic import ValidationError

from ..errors import HostError, InputError
from ..files import remove_partial, write_atomically
from .model import FORMAT, Record

MAX_BYTES = 8 * 2**20
_RESTORE = "Copy it again or restore it from git, or else delete it and run the cell again."
_MOVE_OUT = "Move it out of the records folder."


@dataclass(frozen=True, slots=True)
class Problem:
    """A file that was left out, and left alone."""

    path: str  # relative to the results folder, because it is shown on the published page
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message} {self.remedy}"


@dataclass(frozen=True, slots=True)
class Stored:
    records: tuple[Record, ...]
    problems: tuple[Problem, ...]


def new_run_id(time: datetime) -> str:
    """Sorts by time. Chance, not a host's name, keeps two hosts' ids apart."""
    return f"{time.astimezone(timezone.utc):%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}"


def record_path(results: Path, record: Record) -> Path:
    return results.joinpath("records", record.cell.id, record.target.id, f"{record.run}.json")


def write_record(results: Path, record: Record) -> Path:
    """Readers see the whole record or none. An existing record is never replaced."""
    content = _serialise(record)
    # `model_copy` skips validation, so check the very bytes that readers will get.
    path = record_path(results, Record.model_validate_json(content))
    try:
        write_atomically(path, content, _publish)
    except FileExistsError:
        if not path.is_file():
            raise
        if path.read_bytes() != content:
            raise HostError(
                f"{path} holds another record, and records are never replaced.",
                "Run the cell again: each attempt gets a new id.",
            ) from None
    return path


def remove_unfinished(results: Path) -> None:
    """The files that killed runs were writing."""
    for name in ("records", "publications", "site"):
        remove_partial(results / name)


def read_records(results: Path, *below: str) -> Stored:
    """Every readable record, in the order of their paths. No file is fatal, and none is changed.

    `below` narrows it to one cell's id, and then to one target's.
    """
    records: list[Record] = []
    problems: list[Problem] = []

    def leave_out(path: Path, message: str, remedy: str) -> None:
        problems.append(Problem(path.relative_to(results).as_posix(), message, remedy))

    def visit(folder: Path) -> None:
        try:
            paths = list(_visible(folder))
        except OSError as error:
            leave_out(folder, f"It cannot be listed ({error.strerror}).", "Make it readable.")
            return
        for path, is_folder in paths:
            if is_folder:
                visit(path)
                continue
            try:
                records.append(_read(results, path))
            except InputError as error:
                leave_out(path, error.message, error.remedy)
            except OSError as error:
                leave_out(path, f"It cannot be read ({error.strerror}).", "Make it readable.")

    if (top := results.joinpath("records", *below)).exists():
        visit(top)
    return Stored(tuple(records), tuple(problems))


def _serialise(record: Record) -> bytes:
    """One line for each field and each probe: small, and a diff shows what differs."""
    data = record.model_dump() | {"time": record.time.isoformat()}
    # A probe may report NaN, which JSON cannot hold.
    data = json.loads(json.dumps(data), parse_constant=str)

    def text(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    fields = {key: text(value) for key, value in data.items()}
    if data["probes"]:
        fields["probes"] = "[\n" + ",\n".join(f"  {text(p)}" for p in data["probes"]) + "\n ]"
    body = ",\n".join(f" {text(key)}: {value}" for key, value in fields.items())
    return f"{{\n{body}\n}}\n".encode(errors="replace")


def _publish(staged: Path, path: Path) -> None:
    try:
        os.link(staged, path)  # unlike a rename, it refuses to replace
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
        staged.rename(path)  # FAT and some network mounts have no hard links


def _visible(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Hidden files are writes in progress, or belong to git and file managers."""
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not entry.name.startswith("."):
                yield folder / entry.name, entry.is_dir(follow_symlinks=False)


def _read(results: Path, path: Path) -> Record:
    if path.is_symlink() or not path.is_file():
        raise InputError("It is a link or a special file.", "Put the record itself there.")
    if path.suffix != ".json":
        raise InputError("It is not a record: those end in .json.", _MOVE_OUT)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"It is over {MAX_BYTES >> 20} MiB, too large for a record.", _MOVE_OUT)
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        record = Record.model_validate_json(content)
    except ValidationError as error:
        raise _explain(content, error) from None
    if path != record_path(results, record):
        place = record_path(Path(), record).as_posix()
        raise InputError("It is filed under another name than its own.", f"Move it to {place}.")
    return record


def _explain(content: bytes, error: ValidationError) -> InputError:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        return InputError("It is cut short, or is not JSON.", _RESTORE)
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int):
        return InputError("It is JSON, but not a tfmatrix record.", _MOVE_OUT)
    if version > FORMAT:
        return InputError(
            f"It has format {version}, and this tfmatrix reads format {FORMAT}.",
            "Upgrade tfmatrix.",
        )
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    why = first["msg"].removeprefix("Value error, ")
    remedy = _RESTORE
    if first["type"] == "literal_error":
        remedy = f"If a newer tfmatrix wrote it, upgrade. Otherwise: {_RESTORE.lower()}"
    return InputError(f"It is not a valid record: {f'{where}: ' if where else ''}{why}.", remedy)
