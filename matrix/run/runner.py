"""Makes attempts at cells, as many at once as the benches take, and writes their records."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from threading import Event
from typing import Any

from ..engines.jobs import BuildFailed, Place
from ..errors import HostError
from ..plan.additions import Script
from ..records.model import Record, Subject
from ..records.store import write_record
from ..values import Cell
from .bench import Bench, Order, Trial
from .history import History
from .judge import Judgement, host_fault, judge_build
from .options import RunOptions
from .progress import Progress
from .recording import make_record


@dataclass(frozen=True)
class Attempt:
    cell: Cell | str  # a foreign image has only an id
    subject: Subject
    prepare: Callable[[], Place]  # raises BuildFailed or HostError
    expect: Callable[[Place], Mapping[str, Any]]
    notes: Sequence[str] = ()
    fits: Callable[[], bool] = lambda: True  # on the disk, beside the attempts that are going on
    release: Callable[[], None] = lambda: None  # follows every `prepare`, once the attempt is over
    # Raises HostError if the place was damaged. The only one that is called in another thread.
    check: Callable[[], None] = lambda: None
    donor: Record | None = None  # whose CPU probes stand for this cell's

    @property
    def id(self) -> str:
        return self.cell if isinstance(self.cell, str) else self.cell.id


@dataclass(frozen=True)
class _Going:
    attempt: Attempt
    bench: Bench
    history: History
    prefix: str


class Runner:
    """Prepares each place in the caller's thread. Probes, and writes the record, in another."""

    def __init__(
        self,
        options: RunOptions,
        progress: Progress,
        redact: Callable[[str], str],
        scripts: tuple[Script, ...] = (),
    ) -> None:
        self._options, self._progress = options, progress
        self._redact, self._scripts = redact, scripts
        self._threads: dict[int, ThreadPoolExecutor] = {}  # by the bench's id
        self._going: dict[Future[Record | None], _Going] = {}
        self._cancel = Event()
        self.written: list[Record] = []

    def start(self, attempt: Attempt, bench: Bench, history: History, title: str) -> None:
        """`history` gets the record in a later call."""
        while self._going and not attempt.fits():
            self.finish_one()
        prefix = self._progress.prefix = f"[{title}] {attempt.id}:"
        began = time.monotonic()
        order = bench.fault or self._prepare(attempt, history)
        self._progress.clear()
        if id(bench) not in self._threads:
            self._threads[id(bench)] = ThreadPoolExecutor(bench.lanes)
        going, spent = _Going(attempt, bench, history, prefix), time.monotonic() - began
        self._going[self._threads[id(bench)].submit(self._attempt, going, order, spent)] = going

    def wait_for(self, benches: Iterable[Bench]) -> None:
        """Until one of them has a lane free."""
        lanes = {id(bench): bench.lanes for bench in benches}
        self._collect()
        while lanes and not Counter(lanes) - Counter(id(g.bench) for g in self._going.values()):
            self.finish_one()

    def finish_one(self) -> bool:
        """False if no attempt was going on."""
        if not self._going:
            return False
        wait(self._going, return_when=FIRST_COMPLETED)
        self._collect()
        return True

    def finish(self) -> None:
        while self.finish_one():
            pass

    def close(self) -> None:
        """Ends the attempts that are going on. They leave no record."""
        self._cancel.set()
        for threads in self._threads.values():
            threads.shutdown(cancel_futures=True)

    def _collect(self) -> None:
        for future in [future for future in self._going if future.done()]:
            going = self._going.pop(future)
            if going.bench.fault is None:
                going.attempt.release()
            if record := future.result():
                going.history.add(record)
                self.written.append(record)

    def _prepare(self, attempt: Attempt, history: History) -> Order | Judgement:
        try:
            place = attempt.prepare()
        except BuildFailed as failure:
            return judge_build(failure.exit_code, failure.log, bool(attempt.subject.packages))
        except (HostError, OSError) as error:
            return _host_fault(error)
        subject = attempt.subject
        if subject.kind != "composed":
            subject = subject.model_copy(update={"image_id": place.image})
        return Order(
            attempt.id,
            subject,
            place,
            attempt.expect(place),
            self._scripts,
            self._options.time_scale,
            history.last.get(attempt.id),
            attempt.donor,
            self._cancel,
        )

    def _attempt(self, going: _Going, order: Order | Judgement, spent: float) -> Record | None:
        """`spent` is the time that it took to prepare."""
        attempt, bench = going.attempt, going.bench
        started = datetime.now(timezone.utc) - timedelta(seconds=spent)
        if isinstance(order, Order):
            with self._progress.line(going.prefix) as show:
                trial, subject = _probe(attempt, bench, replace(order, show=show)), order.subject
        else:
            trial, subject = Trial(order), attempt.subject
        if self._cancel.is_set() and trial.judgement.status == "error":
            return None
        record = make_record(
            attempt.cell,
            subject,
            trial.target or bench.target,
            trial.judgement,
            started=started,
            host=trial.host or bench.host,
            probes=trial.transcript.results,
            notes=attempt.notes,
            scripts=self._scripts,
            shared_from=trial.transcript.shared_from,
            redact=self._redact,
        )
        write_record(self._options.results, record)
        trial.recorded()
        outcome = ", ".join(filter(None, (record.status, record.cause)))
        self._progress.say(f"{going.prefix} {outcome} ({record.seconds:.0f} s)")
        return record


def _probe(attempt: Attempt, bench: Bench, order: Order) -> Trial:
    trial = Trial(host_fault("unknown", ""))
    try:
        trial = bench.probe(order)
        if trial.judgement.status not in ("pass", "loads"):
            attempt.check()
    except (HostError, OSError) as error:
        return replace(trial, judgement=_host_fault(error))
    if attempt.subject.kind == "foreign" and trial.judgement.cause == "python-deps":
        remedy = "Mend the image's packages, as the message says."
        return replace(trial, judgement=replace(trial.judgement, remedy=remedy))
    return trial


def _host_fault(error: HostError | OSError) -> Judgement:
    if isinstance(error, HostError):
        return host_fault("unknown", error.message, error.remedy)
    return host_fault("unknown", f"{error.strerror or error}.", "Check the cache's disk.")
