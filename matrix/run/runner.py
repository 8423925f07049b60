"""Makes attempts at cells, as many at once as the benches take, and writes their records."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from threading import Event
from typing import Any

from ..engines.jobs import BuildFailed, EngineGone, Place
from ..errors import HostError
from ..interrupts import ending
from ..plan.additions import Script
from ..records.model import Record, Subject
from ..records.store import write_record
from ..values import Cell
from .bench import Bench, Order, Trial
from .claims import Claims
from .history import History
from .judge import Judgement, host_fault, judge_build
from .options import RunOptions
from .progress import Progress
from .recording import make_record
from .space import Crowded
from .suite import suite_hash

CROWDED_SECONDS = 3600  # the longest wait for disk that another run is using
STALLS = 3  # downloads in a row that ran out of time, after which the run gives up


@dataclass(frozen=True)
class Attempt:
    cell: Cell | str  # a foreign image has only an id
    subject: Subject
    prepare: Callable[[], Place]  # raises BuildFailed or HostError
    expect: Callable[[Place], Mapping[str, Any]]
    notes: Sequence[str] = ()
    fits: Callable[[], bool] = lambda: True  # on the disk, beside the attempts that are going on
    release: Callable[[], None] = lambda: None  # follows every `prepare`, once the attempt is over
    forgo: Callable[[], None] = lambda: None  # in place of `prepare`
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
    claimed: bool  # whether other runs are kept from it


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
        self._put_off: deque[_Going] = deque()  # those that another run was at
        self._claims = Claims(options.results, suite_hash(scripts))
        self._stalls: set[BuildFailed] = set()
        self._patience = CROWDED_SECONDS * options.time_scale
        self._cancel = Event()
        self.written: list[Record] = []

    def start(self, attempt: Attempt, bench: Bench, history: History, title: str) -> None:
        """`history` gets the record in a later call."""
        claimed = not (self._options.force or bench.fault or attempt.subject.kind == "foreign")
        self._start(_Going(attempt, bench, history, f"[{title}] {attempt.id}:", claimed))

    def wait_for(self, benches: Iterable[Bench]) -> None:
        """Until one of them has a lane free."""
        wanted = list(benches)
        self._collect()
        while wanted and not any(map(self._has_lane, wanted)):
            self._wait()

    def finish_one(self) -> bool:
        """False if no attempt was going on."""
        if self._going:
            self._wait()
        elif not self._put_off:
            return False
        else:
            self._progress.prefix = self._put_off[0].prefix
            self._progress.show("waiting for another run, which is at this cell")
            time.sleep(0.2)
        for _ in range(len(self._put_off)):
            going = self._put_off.popleft()
            if self._has_lane(going.bench):
                self._start(going)
            else:
                self._put_off.append(going)
        return True

    def finish(self) -> None:
        while self.finish_one():
            pass

    def close(self) -> None:
        """Ends the attempts that are going on. They leave no record."""
        self._cancel.set()
        for threads in self._threads.values():
            threads.shutdown(cancel_futures=True)
        self._claims.close()
        done = (each for each in self._going if not (each.cancelled() or each.exception()))
        self.written += filter(None, (future.result() for future in done))
        self._going.clear()

    def _start(self, going: _Going) -> None:
        attempt, bench = going.attempt, going.bench
        if going.claimed and not self._claims.take(attempt.id, bench):
            self._put_off.append(going)
            return
        if going.claimed and self._done_by_another(going):
            self._claims.give_back(attempt.id, bench)
            return
        while self._going and not attempt.fits():
            self._wait()
        self._progress.prefix, began = going.prefix, time.monotonic()
        order = bench.fault or self._prepare(attempt, going.history)
        self._progress.clear()
        if id(bench) not in self._threads:
            self._threads[id(bench)] = ThreadPoolExecutor(bench.lanes)
        spent = time.monotonic() - began
        self._going[self._threads[id(bench)].submit(self._attempt, going, order, spent)] = going

    def _done_by_another(self, going: _Going) -> bool:
        attempt, known = going.attempt, going.history.last.get(going.attempt.id)
        theirs = self._claims.done_since(known, attempt.id, attempt.subject, going.bench)
        if theirs is None or (theirs.shared_from and not self._options.share):
            return False
        attempt.forgo()
        going.history.add(theirs)
        self._progress.say(f"{going.prefix} {theirs.status}, as another run has found")
        return True

    def _has_lane(self, bench: Bench) -> bool:
        return sum(going.bench is bench for going in self._going.values()) < bench.lanes

    def _wait(self) -> None:
        wait(self._going, return_when=FIRST_COMPLETED)
        self._collect()

    def _place(self, attempt: Attempt) -> Place:
        """Waits for disk that another run is using, and meanwhile holds none itself."""
        while True:
            try:
                place = attempt.prepare()
            except Crowded:
                if self._patience <= 0:
                    raise
            else:
                self._patience = CROWDED_SECONDS * self._options.time_scale
                return place
            attempt.release()
            if self._going:
                self._wait()
            else:
                self._progress.show("waiting for disk that another run is using")
                time.sleep(pause := random.uniform(0.2, 1))  # so that two runs fall out of step
                self._patience -= pause

    def _collect(self) -> None:
        for future in [future for future in self._going if future.done()]:
            going = self._going.pop(future)
            if going.bench.fault is None:
                going.attempt.release()
            self._claims.give_back(going.attempt.id, going.bench)
            if record := future.result():
                going.history.add(record)
                self.written.append(record)

    def _prepare(self, attempt: Attempt, history: History) -> Order | Judgement:
        if len(self._stalls) >= STALLS:
            message = f"{STALLS} downloads in a row did not end in time, so the run stops here."
            raise HostError(message, "Check the network and the mirrors, and run again.")
        try:
            place = self._place(attempt)
        except BuildFailed as failure:
            if failure.timed_out:
                self._stalls.add(failure)
            packages = bool(attempt.subject.packages)
            return judge_build(failure.exit_code, failure.log, packages, failure.timed_out)
        except EngineGone:
            raise
        except (HostError, OSError) as error:
            return _host_fault(error)
        self._stalls.clear()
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
        if (self._cancel.is_set() or ending.is_set()) and trial.judgement.status == "error":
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
        try:
            write_record(self._options.results, record)
        except OSError as error:
            raise HostError(
                f"The record of {attempt.id} ({record.status}) cannot be written in "
                f"{self._options.results}: {error.strerror}.",
                "Make room there, and run again. The records before it are safe.",
            ) from None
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
