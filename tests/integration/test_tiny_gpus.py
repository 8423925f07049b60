"""Hosts with many GPUs, through the real NVML binding and engines, on a driver for tests."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.many_gpus import LOST, NO_CONTEXT, SPLIT, Card, uuid_of, write_driver
from support.tiny import IMPORT_FAILS

T4, L4, SLICE = Card("Test T4", (7, 5)), Card("Test L4", (8, 9)), Card("Test MIG 1g.10gb", parent=3)
MIXED = (T4, L4, T4, Card("Test A100", state=SPLIT), Card("Test T4", state=LOST), SLICE, SLICE)


@pytest.fixture
def gpus(dockerd):
    """Gives this host and the engine's containers a driver, and the variables that load it."""
    dockerd.hook_log.write_text("")
    yield lambda *cards: write_driver(dockerd.driver, *cards)
    shutil.rmtree(dockerd.driver, ignore_errors=True)


@pytest.fixture
def over_tcp(dockerd):
    """The engine at an address, as a remote one is reached."""

    def copy(source, sink):
        try:
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def forward(client):
        with client, socket.socket(socket.AF_UNIX) as engine, ThreadPoolExecutor(1) as back:
            engine.connect(dockerd.host.removeprefix("unix://"))
            back.submit(copy, engine, client)
            copy(client, engine)

    def serve():
        try:
            while True:
                threading.Thread(target=forward, args=server.accept()[:1], daemon=True).start()
        except OSError:
            pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield {"DOCKER_HOST": f"tcp://127.0.0.1:{server.getsockname()[1]}"}
        server.shutdown(socket.SHUT_RDWR)


def targets(records):
    assert {record.cell.tensorflow for record in records} == {IMPORT_FAILS}
    return sorted((r.target.gpu, r.target.gpu_count, r.status, r.cause) for r in records)


def attached(dockerd):
    return {line.partition("=")[2] for line in dockerd.hook_log.read_text().split()}


def failed(name, count=1):
    return name, count, "fail", "python-deps"


@pytest.mark.parametrize("engine", ["docker", "host"])
def test_each_model_is_covered_and_a_lost_gpu_is_left_out(run, gpus, dockerd, engine):
    env = gpus(*MIXED)
    done, records = run(f"--engine={engine}", env=env)
    assert targets(records) == [failed(L4.name), failed(SLICE.name), failed(T4.name, 2)]
    assert "GPU 4 cannot be used" in done.stderr
    each = {*map(uuid_of, range(3)), uuid_of(5, "MIG"), uuid_of(6, "MIG")}
    assert attached(dockerd) == (each if engine == "docker" else set())
    assert all(record.target.gpu in done.stdout for record in records)
    done, again = run(f"--engine={engine}", env=env)
    assert (again, "skipped: 3" in done.stderr) == (records, True)


def test_the_variable_is_resolved_here_and_not_forwarded(run, gpus, dockerd):
    # Inside, where there is one GPU, a forwarded index of 1 would hide it.
    _, records = run(env=gpus(T4, L4) | {"CUDA_VISIBLE_DEVICES": "1"})
    assert (targets(records), attached(dockerd)) == ([failed(T4.name)], {uuid_of(0)})


def test_a_gpu_that_gives_no_context_is_left_out_and_a_busy_one_is_an_error(run, gpus):
    env = gpus(Card(T4.name, (7, 5), state=NO_CONTEXT), T4, Card(L4.name, free_gib=1))
    done, records = run("--gpu-wait=1", env=env, expect=3)
    assert targets(records) == [(L4.name, 1, "error", "out-of-memory"), failed(T4.name)]
    assert "GPU 0 is left out" in done.stderr


def test_a_remote_engine_is_described_by_its_own_gpus(run, gpus, dockerd, over_tcp, tmp_path):
    gpus(T4, L4)
    here = write_driver(tmp_path / "here", Card("Test local")) | {"CUDA_VISIBLE_DEVICES": "0"}
    _, records = run("--gpus=1", env=here | over_tcp)
    assert (targets(records), attached(dockerd)) == ([failed(L4.name)], {"all", uuid_of(1)})

    shutil.rmtree(dockerd.driver)
    done, _ = run("--require-gpu", env=here | over_tcp, expect=3)
    assert "remote engine's host has" in done.stderr
