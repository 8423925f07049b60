"""The whole answer for one log: the flow, and the values that `--json` prints."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from ..catalog.store import Catalog
from ..network import Network
from ..text import one_line
from ..values import Axis, Cause, Cell, Finding, Frozen, Prediction, Target
from .circumstances import Setup, nearest, predicted_faults, read_setup
from .missing_kernel import OpKernels, kernels_in, list_kernels
from .ranking import Ranking, Seen, gather, rank
from .remedies import CANDIDATES
from .scan import Place, Scan

# Those that another TensorFlow, CUDA or cuDNN can mend.
_OF_VERSIONS: tuple[Cause, ...] = (
    *("missing-library", "cudnn-version", "library-conflict"),
    *("driver-too-old", "unsupported-gpu", "xla-toolchain"),
)
_SECRET = re.compile(
    r"(?i)((?:token|passw(?:or)?d|secret|api_?key|access_?key\w{0,3}|signature)[\"']? ?[=:] ?"
    r"|Bearer (?!token))\S+"
)
Role = Literal["root", "candidate", "other", "consequence", "harmless"]


class Quote(Frozen):
    line: int
    text: str


class Explained(Finding):
    role: Role
    signature: str | None = None
    lines: tuple[Quote, ...] = ()
    check: str = ""  # how to confirm a candidate
    in_code: bool = False
    kernels: OpKernels | None = None


class Nearest(Frozen):
    id: str
    cell: Cell
    prediction: Prediction
    risks: tuple[str, ...]


class Explanation(Frozen):
    format: Literal[1] = 1
    cause: Cause
    decided: bool  # False where `cause` is only the likeliest candidate, or unknown
    findings: tuple[Explained, ...]
    harmless: tuple[Explained, ...]
    versions: dict[Axis, str]
    possible_tensorflow: tuple[str, ...]  # empty where the log narrows nothing down
    target: Target
    nearest: Nearest | None


def explain(scan: Scan, catalog: Catalog, given: Mapping[str, str] | None = None) -> Explanation:
    """`given` holds facts that the user adds to the log's, or puts in their place."""
    setup = read_setup(scan, catalog, given or {})
    release = (setup.releases or tuple(catalog.tensorflow))[-1]
    seen = gather(scan, lambda op: kernels_in(catalog, release, op))
    ranking = rank(scan, seen)
    if ranking.candidates:
        ranking = rank(scan, seen, predicted_faults(setup, catalog))
    findings = list(_findings(ranking))
    if ranking.root and ranking.root.call:
        kernels = list_kernels(ranking.root.call, catalog, release, setup.exact)
        findings[0] = findings[0].model_copy(update={"kernels": kernels})
    return Explanation(
        cause=ranking.cause,
        decided=not ranking.candidates and (bool(ranking.root) or ranking.cause == "benign"),
        findings=tuple(findings),
        harmless=tuple(_finding(each, "harmless", "benign") for each in ranking.harmless),
        versions=setup.versions,
        possible_tensorflow=setup.releases * (len(setup.releases) < len(catalog.tensorflow)),
        target=setup.target,
        nearest=_nearest(setup, catalog) if ranking.cause in _OF_VERSIONS else None,
    )


def _findings(ranking: Ranking) -> Iterator[Explained]:
    if ranking.root is None:
        yield _without_root(ranking)
    elif ranking.candidates:
        likeliest = CANDIDATES.get(ranking.cause)
        remedy = likeliest.remedy if likeliest else "Try the candidates' checks, in their order."
        yield _finding(ranking.root, "root", ranking.cause).model_copy(update={"remedy": remedy})
    else:
        yield _finding(ranking.root, "root", ranking.cause)
    for cause in ranking.candidates:
        check, remedy = CANDIDATES[cause]
        message = "The log allows this cause, and does not show it."
        yield Explained(role="candidate", cause=cause, message=message, remedy=remedy, check=check)
    yield from (_finding(each, "other", each.cause) for each in ranking.others)
    if ranking.root and ranking.unexplained:
        yield _without_root(ranking).model_copy(update={"role": "other"})
    yield from (_finding(each, "consequence", ranking.cause) for each in ranking.consequences)


def _without_root(ranking: Ranking) -> Explained:
    if ranking.cause == "benign":
        message = "The log shows no fault. That does not prove that a GPU did the work."
        return Explained(role="root", cause="benign", message=message, remedy="Nothing to do.")
    # An exception says more than the heading of its traceback.
    places = sorted(ranking.unexplained, key=lambda place: place.text.startswith("Traceback"))
    return Explained(
        role="root",
        cause="unknown",
        message="No known cause explains this error." if places else "No line here is known.",
        remedy="Run again with TF_CPP_MIN_LOG_LEVEL=0, and pass all of standard error from the "
        "start (`2>&1`). A notebook's is in its server's log.",
        lines=_quotes(places),
    )


def _finding(seen: Seen, role: Role, cause: Cause) -> Explained:
    signature = seen.signature
    fallback = CANDIDATES.get(cause)
    remedy = signature.remedy or (fallback.remedy if fallback else "Mend the root cause first.")
    message = signature.message
    if role == "harmless" and signature.role not in ("noise", "hint"):
        message = f"It did no harm that this log shows. {message}"
    return Explained(
        role=role,
        cause=cause,
        signature=signature.name,
        message=message,
        remedy="Nothing to do." if role == "harmless" else remedy,
        lines=_quotes(seen.places)[: 8 if role == "root" else 1],
        in_code=signature.in_code or (signature.kernel and not signature.follows),
    )


def _quotes(places: Sequence[Place]) -> tuple[Quote, ...]:
    """Without credentials, control characters, and lines that differ only in their time."""
    kinds: dict[str, Place] = {}
    for place in places:
        kinds.setdefault(re.sub(r"\d", "", place.text), place)
    lines: Iterable[Place] = {place.line: place for place in reversed(kinds.values())}.values()
    return tuple(
        Quote(line=each.line, text=_SECRET.sub(r"\1***", Network().redact(one_line(each.text))))
        for each in reversed(list(lines))
    )


def _nearest(setup: Setup, catalog: Catalog) -> Nearest | None:
    if (option := nearest(setup, catalog)) is None:
        return None
    risks = tuple(each.message for each in option.findings if each.prediction == "risky")
    return Nearest(id=option.cell.id, cell=option.cell, prediction=option.prediction, risks=risks)
