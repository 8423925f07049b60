"""docs/recipes/slurm.sbatch, run by bash with the variables that Slurm sets."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.tiny import IMPORT_FAILS, NEEDS_MORE, matrix_of
from tfmatrix.records.store import read_records

RECIPE = Path(__file__).parents[2] / "docs/recipes/slurm.sbatch"


@pytest.fixture
def task(tmp_path):
    def start(index, count, *args, first=1, env=None, prefix=()):
        array = {"TASK_ID": index, "TASK_COUNT": count, "JOB_ID": 77}
        array |= {"TASK_MIN": first, "TASK_MAX": first + count - 1}
        variables = {f"SLURM_ARRAY_{name}": str(value) for name, value in array.items()}
        variables["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        return subprocess.Popen(
            [*prefix, "bash", RECIPE, *args],
            env=os.environ | variables | (env or {}),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def test_tasks_with_no_network_share_a_cache_and_a_results_folder(task, tiny_env, tmp_path):
    env = tiny_env | {"TFMATRIX_CACHE": str(tmp_path / "cache")}
    matrix = matrix_of(tmp_path, IMPORT_FAILS, NEEDS_MORE)
    fetch = ["run", "-m", matrix, "--only=tf2.97*", "--engine=host", "--fetch-only"]
    subprocess.run([sys.executable, "-m", "tfmatrix", *fetch], env=os.environ | env, check=True)
    args = ("-m", matrix, "--no-gpu")
    offline = task(1, 3, *args, env=env, prefix=("unshare", "--net"))
    tasks = [offline, *(task(index, 3, *args, env=env) for index in (2, 3))]
    logs = [each.communicate()[0] for each in tasks]
    assert [each.returncode for each in tasks] == [0, 0, 0], logs
    assert "Shard 3/3 is empty" in logs[2]
    records = read_records(tmp_path / "results").records
    assert [(r.cell.tensorflow, r.status, r.stage, r.subject.engine) for r in records] == [
        (IMPORT_FAILS, "fail", "load", "host"),
        (NEEDS_MORE, "fail", "build", "host"),
    ]


def test_an_array_from_zero_is_refused_by_every_task(task):
    refused = task(1, 4, first=0)
    assert "--array=1-N" in refused.communicate()[0]
    assert refused.returncode == 2


@pytest.mark.parametrize(
    ("sent", "restarts", "requeued"),
    [(signal.SIGUSR1, 0, True), (signal.SIGUSR1, 10, False), (signal.SIGTERM, 0, False)],
)
def test_only_the_time_limit_requeues_and_only_after_the_run_has_ended(
    task, tmp_path, sent, restarts, requeued
):
    slow = "trap 'sleep 0.2; echo ended; exit 130' TERM; sleep 0.2; echo started"
    for name, script in (
        ("tfmatrix", f"{slow}; while sleep 0.1; do :; done"),
        ("scontrol", 'echo "$@"'),
    ):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    running = task(2, 4, env={"SLURM_RESTART_COUNT": str(restarts)})
    assert running.stdout.readline() == "started\n"
    running.send_signal(sent)
    lines = running.communicate()[0].splitlines()
    assert (running.returncode, lines[0]) == (130, "ended")
    assert ("requeue 77_2" in lines) == requeued
