"""A cluster, an engine and a registry with a password. tfmatrix has only the shipped roles."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from integration.conftest import dockerd, tiny_index, user_env  # noqa: F401

from support import kubernetes_site as site
from support.kubernetes_cluster import Cluster, until
from support.registry import BASIC, Registry
from support.tiny import matrix_of, write_catalog
from tfmatrix.records.store import read_records


@pytest.fixture(scope="session")
def cluster():
    folder = Path(tempfile.mkdtemp(prefix="k8s-", dir=os.environ.get("TMPDIR", "/var/tmp")))
    started = Cluster(folder)
    try:
        started.start()
        yield started
    finally:
        started.stop()
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def registry(cluster):
    started = Registry(cluster.folder / "registry").start(password=True)
    yield started
    started.stop()


@pytest.fixture(scope="session")
def whole_site(cluster, registry):
    return site.Site(cluster, registry)


@pytest.fixture
def team(whole_site):
    """As it was set up, and with no pod."""
    whole_site.reset()
    return whole_site


@pytest.fixture(scope="session")
def env(whole_site, cluster, registry, user_env, tiny_index):  # noqa: F811
    catalog, config = cluster.folder / "catalog", cluster.folder / "docker/config.json"
    write_catalog(catalog, tiny_index)
    site.add_releases(catalog, tiny_index)
    config.parent.mkdir()
    config.write_text(json.dumps({"auths": {registry.host: {"auth": BASIC}}}))
    return {
        **{name: value for name, value in user_env.items() if not name.startswith("KUBERNETES_")},
        "KUBECONFIG": str(whole_site.kubeconfig),
        "DOCKER_CONFIG": str(config.parent),
        "TFMATRIX_CATALOG": str(catalog),
        "PIP_INDEX_URL": tiny_index.url,
        "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
    }


class Command:
    """A `tfmatrix` that is going on."""

    def __init__(self, arguments, env, folder):
        self._folder = folder
        self._log = Path(tempfile.mkstemp(dir=folder, suffix=".log")[1])
        with open(self._log, "w") as log:
            command = [sys.executable, "-m", "tfmatrix", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)

    @property
    def said(self):
        return self._log.read_text()

    @property
    def records(self):
        """Of this test, oldest first."""
        return sorted(read_records(self._folder / "results").records, key=lambda each: each.time)

    def until(self, what, check, seconds=900):
        def checked():
            assert self.process.poll() is None, self.said
            return check()

        return until(what, checked, seconds)

    def ends(self, expect=0):
        assert self.process.wait(2400) == expect, self.said
        assert "Traceback" not in self.said, self.said
        return self


@pytest.fixture
def tfmatrix(env, team, tmp_path):
    commands = []

    def start(*arguments, **more):
        given = {name: value for name, value in (env | more).items() if value is not None}
        commands.append(Command(arguments, given, tmp_path))
        return commands[-1]

    yield start
    for command in commands:
        command.process.kill()
        command.process.wait()
    written = "".join(p.read_text() for p in tmp_path.glob("results/**/*") if p.is_file())
    assert not [name for name in team.private if name in written]


@pytest.fixture
def run(tfmatrix, registry, tmp_path):
    """Starts a run of tiny cells, with the options that this cluster needs unless `bare`."""

    def start(*arguments, versions=site.RELEASES[:1], bare=False, **more):
        usual = () if bare else ("--pull-secret", site.SECRET, "--runtime-class", "nvidia")
        where = ("--engine", "kubernetes", "--registry", registry.repository)
        matrix = matrix_of(tmp_path, *versions) if versions else "default"
        return tfmatrix("run", "-m", matrix, *where, *usual, *arguments, **more)

    return start
