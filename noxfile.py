"""Thin sessions around the `tfmatrix` command and the checks."""

import nox

nox.needs_version = ">=2025.2.9"
nox.options.reuse_venv = "yes"
# After Ctrl-C nox waits only 0.3 s, too little to remove containers and build stages.
CLEANUP_SECONDS = 300
PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session(default=False)
def matrix(session: nox.Session) -> None:
    """Build and probe the cells, and write the table. Arguments go to `tfmatrix run`."""
    install(session)
    session.run("tfmatrix", "run", *session.posargs, interrupt_timeout=CLEANUP_SECONDS)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, mypy on the source, and actionlint on the workflows."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict")
    session.run("python", ".ci/actionlint.py")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments go to pytest: `-- tests/unit` needs no engine."""
    install(session, "test")
    session.run_install("bash", ".ci/tools", session.bin, external=True)
    arguments = session.posargs or ["--numprocesses=2", "--dist=loadgroup"]
    session.run("pytest", *arguments, interrupt_timeout=CLEANUP_SECONDS)


@nox.session(default=False)
def kubernetes(session: nox.Session) -> None:
    """Run cells on a real one-node cluster, which it starts. `-- -k "not real"` is quicker."""
    install(session, "test")
    session.run_install("bash", ".ci/tools", session.bin, "--no-browser", external=True)
    session.run("pytest", "tests/kubernetes", *session.posargs, interrupt_timeout=CLEANUP_SECONDS)


@nox.session(default=False)
def faults(session: nox.Session) -> None:
    """Break runs for real, in every way that docs/faults.md lists. `-- -k host` needs no Docker."""
    install(session, "test")
    session.run_install("bash", ".ci/tools", session.bin, external=True)
    session.run("pytest", "tests/faults", *session.posargs, interrupt_timeout=CLEANUP_SECONDS)


@nox.session(default=False)
def kills(session: nox.Session) -> None:
    """Kill a run 50 times in a row on each engine, and compare its table."""
    install(session, "test")
    session.run("pytest", "-s", "tests/kills", *session.posargs, interrupt_timeout=CLEANUP_SECONDS)


@nox.session(default=False)
def environments(session: nox.Session) -> None:
    """Break real TensorFlow environments, and mend them with the doctor's remedies."""
    install(session, "test")
    session.run("pytest", "tests/environments", *session.posargs)
