"""Whether hosts disagree on one cell and target. docs/fleet.md gives the rule."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..text import plural
from .hosts import AS_HOST
from .model import Record


@dataclass(frozen=True, slots=True)
class Dispute:
    words: tuple[Record, ...]  # one for each host: the failures first, and newest first

    @property
    def message(self) -> str:
        counts = Counter(word.status for word in self.words)
        sides = (f"`{status}` on {plural(n, 'host')}" for status, n in counts.items())
        return f"Hosts disagree, with the same components and probes: {', '.join(sides)}."

    @property
    def remedy(self) -> str:
        return (
            "Find what differs on the host that is wrong (`tfmatrix doctor` helps), and run the "
            "cell there again with --force. If that host is gone, another one answers for it: "
            f"set {AS_HOST} to its token for that run."
        )


def comparable(one: Record, other: Record) -> bool:
    """Whether they tried the same thing, so that they should have come to the same status."""
    a, b = one.subject, other.subject
    if (one.suite, a.components, a.packages) != (other.suite, b.components, b.packages):
        return False
    # Hosts differ in base and engine. Where those are equal, another fingerprint is another lock.
    return a.fingerprint == b.fingerprint or (a.engine, a.base) != (b.engine, b.base)


def dispute_among(decisive: Sequence[Record], latest: Record) -> Dispute | None:
    """Of the records that tried what `latest` did. `decisive` holds no error, and is oldest first.

    Only records of one host replace each other, so its clock need not agree with the others'.
    """
    words: dict[str | None, Record] = {}
    for record in decisive:
        if comparable(record, latest):
            words.pop(None, None)  # a record with no token may be this host's own earlier one
            words.pop(record.host, None)
            words[record.host] = record
    if len({word.status for word in words.values()}) < 2:
        return None
    newest_first = list(words.values())[::-1]
    return Dispute(tuple(sorted(newest_first, key=lambda word: word.status != "fail")))


def overruled_by(decisive: Sequence[Record], latest: Record) -> Record | None:
    """The newest record that tried the same and came to another status, where none is disputed."""
    others = (r for r in reversed(decisive) if r.status != latest.status and comparable(r, latest))
    return next(others, None)
