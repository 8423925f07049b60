"""From many attempts to one verdict for each cell on each target."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from .disputes import Dispute, dispute_among, overruled_by
from .model import Record, Status

# Of two records with the same time, the one that claims less decides.
_CAUTION: dict[Status, int] = {"pass": 0, "loads": 1, "fail": 2, "error": 3}


@dataclass(frozen=True, slots=True)
class Verdict:
    record: Record  # the one that decides; in a dispute, the newest word that is a failure
    later_error: Record | None = None  # the newest attempt, if the host spoiled it
    # For each image that worked itself, its newest record; oldest first. Empty if the cell fails.
    good_images: tuple[Record, ...] = ()
    # The image ids and fingerprints that have failed here, and have no good image since.
    failed_subjects: tuple[str, ...] = ()
    dispute: Dispute | None = None
    overruled: Record | None = None  # an earlier try of the same, which ended otherwise

    @property
    def status(self) -> Status:
        return self.record.status


def derive_verdicts(records: Iterable[Record]) -> dict[tuple[str, str], Verdict]:
    """By (cell id, target id). The order of `records` has no effect, nor have repeats."""
    attempts: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        attempts[record.cell.id, record.target.id].append(record)
    return {key: _decide(in_order(attempts[key])) for key in sorted(attempts)}


def _decide(attempts: list[Record]) -> Verdict:
    newest = attempts[-1]
    decisive = [record for record in attempts if record.status != "error"]
    if not decisive:
        return Verdict(newest)
    later_error = newest if newest.status == "error" else None
    dispute = dispute_among(decisive, decisive[-1])
    good = () if dispute else good_images(decisive)
    failed = _subjects(record for record in decisive if record.status == "fail") - _subjects(good)
    record = dispute.words[0] if dispute else decisive[-1]
    overruled = None if dispute else overruled_by(decisive, record)
    return Verdict(record, later_error, good, tuple(sorted(failed)), dispute, overruled)


def _subjects(records: Iterable[Record]) -> set[str]:
    names = (name for r in records for name in (r.subject.fingerprint, r.subject.image_id))
    return set(filter(None, names))


def good_images(decisive: Sequence[Record]) -> tuple[Record, ...]:
    """A failure speaks against its own image, and against every image of the same recipe."""
    good: dict[str, Record] = {}
    for record in sorted(decisive, key=attempt_order):
        subject = record.subject
        good.pop(subject.image_id or "", None)
        if record.status == "fail":
            good = {k: r for k, r in good.items() if r.subject.fingerprint != subject.fingerprint}
        elif subject.image_id:
            good[subject.image_id] = record
    return () if record.status == "fail" else tuple(good.values())


def attempt_order(record: Record) -> tuple[datetime, int, str]:
    """Sorts the record that decides last."""
    return record.time, _CAUTION[record.status], record.run


def in_order(records: Sequence[Record]) -> list[Record]:
    """By `attempt_order`, and the same from any order even where two records share an id."""
    tied = len({*map(attempt_order, records)}) < len(records)
    return sorted(sorted(records, key=repr) if tied else records, key=attempt_order)
