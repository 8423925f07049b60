"""Chooses the images, and gets each into the repository."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal, Protocol

from ..plan.model import PlannedCell
from ..records.model import Record
from ..values import version_key
from .evidence import UNVERIFIED, Claim, Evidence, ranked
from .tags import Tags

Action = Literal["pushed", "present", "skipped", "failed", "error"]


@dataclass(frozen=True)
class Step:
    cell: str
    action: Action
    claim: Claim | None = None
    digest: str | None = None
    built: bool = False
    reason: str = ""


class Hands(Protocol):
    """All that touches the engine or the results. A dry run's only look."""

    def evidence(self) -> Evidence: ...

    def has(self, claim: Claim) -> bool: ...

    def obstacle(self, planned: PlannedCell, hardware: str) -> str | None:
        """Why that cell cannot be built and probed here."""

    def built(self, planned: PlannedCell, hardware: str) -> AbstractContextManager[Record | None]:
        """Gives None in a dry run."""

    def push(self, claim: Claim) -> None: ...

    def note(self, claim: Claim, digest: str, moving_tags: Sequence[str]) -> None: ...


@dataclass
class Publisher:
    hands: Hands
    tags: Tags
    cells: Collection[str]  # the ids that may go
    every: bool  # build all of them, and not only the best of each TensorFlow
    unverified: bool
    say: Callable[[Step], None]
    steps: list[Step] = field(default_factory=list)
    _assumed: list[Claim] = field(default_factory=list)

    def publish(self) -> None:
        self._settle()  # before any long build, and for all cells: a tag must not wait
        for dispute in self.hands.evidence().disputes:
            cell, target = dispute.words[0].cell.id, dispute.words[0].target
            if cell in self.cells and (target.gpu or self.unverified):
                reason = f"{dispute.message} `tfmatrix report` shows their sides, on {target.id}."
                self._step(Step(cell, "skipped", reason=reason))
        on_gpus = sorted(set(self.hands.evidence().working) - {UNVERIFIED}, key=version_key)
        for hardware in (*on_gpus, *[UNVERIFIED] * self.unverified):
            self._publish_for(hardware)

    def _publish_for(self, hardware: str) -> None:
        verified = {c.planned.cell for c in self._claims() if c.verified and self.tags.has(c)}
        groups = defaultdict(list)
        for planned in ranked(self.hands.evidence().working.get(hardware, ())):
            cell = planned.cell
            if cell.id in self.cells and (hardware != UNVERIFIED or cell not in verified):
                groups[cell.id if self.every else cell.tensorflow].append(planned)
        wanted = {planned.cell.id for group in groups.values() for planned in group}
        for cell_id in sorted(wanted):  # an image that is at hand costs no build
            if claim := self._at_hand(cell_id, hardware):
                self._send(claim)
        for key, group in groups.items():
            if hardware != UNVERIFIED or key not in {cell.tensorflow for cell in verified}:
                self._serve(group, hardware)

    def _serve(self, group: Sequence[PlannedCell], hardware: str) -> None:
        """Gets the first cell published that can be."""
        for place, planned in enumerate(group):
            cell = planned.cell.id
            if self._at_hand(cell, hardware):
                return
            if reason := self.hands.obstacle(planned, hardware):
                if place == 0:
                    self._step(Step(cell, "skipped", reason=reason))
            elif self._build(planned, hardware) != "failed":
                return

    def _build(self, planned: PlannedCell, hardware: str) -> Action:
        cell = planned.cell.id
        with self.hands.built(planned, hardware) as record:
            if record is None:
                now, variant = datetime.now(timezone.utc), self.hands.evidence().variant
                self._assumed.append(Claim(planned, hardware, None, "<fingerprint>", now, variant))
            image = record and record.subject.image_id
            new = [c for c in self._claims() if c.cell == cell and c.image_id == image]
            if record and record.status in ("fail", "error"):
                action: Action = "failed" if record.status == "fail" else "error"
                reason = f"{record.message} {record.remedy}".strip()
                self._step(Step(cell, action, built=True, reason=reason))
                self._settle()
                return action
            if not new:
                reason = "It worked here, but has failed on another GPU of this kind."
                self._step(Step(cell, "failed", built=True, reason=reason))
                return "failed"
            self._send(new[-1], built=True)
            return "pushed"

    def _at_hand(self, cell: str, hardware: str) -> Claim | None:
        """The newest image that stands, and is in the repository or on the engine."""
        own = (c for c in reversed(self._claims()) if (c.cell, c.hardware) == (cell, hardware))
        return next((c for c in own if self.tags.has(c) or self.hands.has(c)), None)

    def _send(self, claim: Claim, built: bool = False) -> None:
        if any(step.claim and step.claim.tag == claim.tag for step in self.steps):
            return
        present = self.tags.has(claim)
        if not present:
            self.hands.push(claim)
            self.tags.add(claim)
        digest = self.tags.digest(claim)
        self._step(Step(claim.cell, "present" if present else "pushed", claim, digest, built))
        try:
            self._settle()
        finally:
            if digest:
                self.hands.note(claim, digest, self.tags.pointing_at(claim))

    def _claims(self) -> list[Claim]:
        return [*self.hands.evidence().claims, *self._assumed]

    def _settle(self) -> None:
        self.tags.settle(self._claims(), self.hands.evidence().fallen)

    def _step(self, step: Step) -> None:
        self.steps.append(step)
        self.say(step)
