"""The engine's side of publishing: the images that it has, builds and pushes."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import docker

from ..catalog.store import Catalog
from ..engines.docker_client import FAILURES, doing, explanation
from ..engines.docker_engine import DockerEngine
from ..errors import HostError
from ..images import labels
from ..images.network import Network
from ..images.recipe import REPOSITORY
from ..plan.model import Plan
from ..records.model import Record
from ..report.text import one_line
from ..run.flow import run_plan
from ..run.gpu_choice import find_gpus
from ..run.gpus import by_model, target_of
from ..run.options import RunOptions
from ..run.progress import Progress
from .connection import login_remedy
from .evidence import UNVERIFIED, Claim, hardware_of
from .repository import Login, Repository

_DENIED = ("unauthorized", "denied", "no basic auth", "authentication", "authorization")


class Source:
    def __init__(
        self,
        client: docker.DockerClient,
        network: Network,
        catalog: Catalog,
        options: RunOptions,
        progress: Progress,
    ) -> None:
        self._api, self._network, self._catalog = client.api, network, catalog
        self._options, self._progress = options, progress
        self._engine = DockerEngine(client, network, options.engine, progress.say)
        self._measured: set[str] = set()

    def has(self, claim: Claim) -> bool:
        """By its id, whatever its tags have been given to since."""
        config = self._inspect(claim.image_id).get("Config") or {}
        return (config.get("Labels") or {}).get(labels.CELL) == claim.cell

    def can_probe(self, hardware: str) -> bool:
        if hardware == UNVERIFIED:
            return True
        if self._measured or self._options.gpu is False:
            return hardware in self._measured
        # Only a run tells which GPU a remote engine has.
        return bool(self._engine.remote) or hardware in self._local_hardware

    @functools.cached_property
    def _local_hardware(self) -> set[str]:
        try:
            return {hardware_of(target_of(model)) for model in by_model(find_gpus())}
        except HostError as error:  # it must not keep the images that are here from going
            self._progress.say(f"warning: no GPU can be used here. {error.message}")
            return set()

    @contextlib.contextmanager
    def built(self, plan: Plan, hardware: str) -> Iterator[Record]:
        """Builds and probes one image. It is removed afterwards, unless the push broke off."""
        (planned,) = plan.cells
        images, short = self._engine.images, f"{REPOSITORY}:{planned.cell.id}"
        before, named = images.all(), self._inspect(short).get("Id")
        gpu = hardware != UNVERIFIED
        # The cell has worked, which outranks any prediction.
        options = replace(self._options, run_all=True, gpu=gpu, keep="all", force=True)
        try:
            outcome = run_plan(plan, self._catalog, (), options, self._progress)
        finally:
            if not self._catalog.ptxas and self._inspect(named):
                with doing("tag an image"):  # the cell's own name stays with the whole image
                    self._api.tag(named, REPOSITORY, planned.cell.id)
        if gpu:
            self._measured = set(map(hardware_of, outcome.targets))
        record = max(outcome.written, key=lambda each: hardware_of(each.target) == hardware)
        yield record
        image = images.all().get(record.subject.image or "")
        if image and image.tag not in before and record.status != "error":
            images.remove(image)

    def push(self, claim: Claim, repository: Repository, login: Login) -> None:
        name = f"{repository}:{claim.tag}"
        with doing("tag an image"):
            self._api.tag(claim.image_id, str(repository), claim.tag)
        try:
            problem = self._push(claim, repository, login)
        finally:
            with contextlib.suppress(HostError):
                self.forget(claim, repository)
        if problem is not None:
            said = one_line(self._network.redact(login.redact(problem)))[:500]
            denied = any(word in said.lower() for word in _DENIED)
            again = "Publish again: the layers that arrived are not sent twice."
            raise HostError(
                f"{name} was not pushed: {said}", login_remedy(repository) if denied else again
            )

    def forget(self, claim: Claim, repository: Repository) -> None:
        """Takes off the tag that a push needs, which would keep the image from ever being freed."""
        tags = self._inspect(claim.image_id).get("RepoTags") or ()
        if len(tags) > 1 and any(tag.endswith(f"{repository.path}:{claim.tag}") for tag in tags):
            self._engine.images.untag(f"{repository}:{claim.tag}")

    def _push(self, claim: Claim, repository: Repository, login: Login) -> str | None:
        """Returns what went wrong. The engine answers 200, and reports failures in the stream."""
        sent: dict[str, int] = {}
        self._progress.prefix = f"{claim.cell}:"
        self._progress.show("pushing")
        try:
            for item in self._api.push(
                str(repository), claim.tag, stream=True, auth_config=login.for_engine(), decode=True
            ):
                if "error" in item or "errorDetail" in item:
                    return str(item.get("errorDetail", {}).get("message") or item.get("error"))
                if size := item.get("progressDetail", {}).get("current"):
                    sent[item.get("id", "")] = size
                    self._progress.show(f"pushing, {sum(sent.values()) / 1e9:.1f} GB read")
        except (*FAILURES, OSError) as error:
            return explanation(error)
        return None

    def _inspect(self, reference: str | None) -> dict[str, Any]:
        with doing("describe an image"), contextlib.suppress(docker.errors.NotFound):
            return dict(self._api.inspect_image(reference)) if reference else {}
        return {}
