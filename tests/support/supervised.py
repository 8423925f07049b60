"""Runs the real supervisor over a fake TensorFlow, small suites and tiny C libraries."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.records.model import ProbeResult

ROOT = Path(__file__).parents[2]
STANDIN = ROOT / "dockerfiles" / "standin"

# Its loader lists a GPU when the driver and FAKE_NEEDS load. FAKE_IMPORT and FAKE_OPEN are
# code to run on import and on opening the devices; `nth` counts the imports of a run.
FAKE_TENSORFLOW = """
import ctypes, os, types

__version__ = "2.19.1"
with open(os.environ["FAKE_COUNT"], "a") as file:
    file.write("x")
nth = os.path.getsize(os.environ["FAKE_COUNT"])
exec(os.environ.get("FAKE_IMPORT", ""))
calls = {"growth": {}, "logical": {}, "visible": None}

def physical(kind):
    if kind == "CPU":
        return ["cpu"]
    try:
        for name in ["libcuda.so.1", *os.environ.get("FAKE_NEEDS", "").split()]:
            ctypes.CDLL(name)
    except OSError:
        return []
    return ["gpu%d" % i for i in range(int(os.environ.get("FAKE_GPUS", 1)))]

def logical(kind):
    exec(os.environ.get("FAKE_OPEN", ""))
    visible = physical(kind) if kind == "CPU" or calls["visible"] is None else calls["visible"]
    count = sum(len(calls["logical"].get(device, [0])) for device in visible)
    return [types.SimpleNamespace(name="/device:%s:%d" % (kind, i)) for i in range(count)]

config = types.SimpleNamespace(
    list_physical_devices=physical,
    list_logical_devices=logical,
    LogicalDeviceConfiguration=lambda memory_limit=None: memory_limit,
    set_logical_device_configuration=calls["logical"].__setitem__,
    set_visible_devices=lambda devices, kind: calls.update(visible=devices),
    experimental=types.SimpleNamespace(set_memory_growth=calls["growth"].__setitem__),
)
"""

SUITE_HEAD = """
import os, signal, subprocess, sys, time
from probes.registry import *

PROBES = []

def probe(**options):
    return lambda run: PROBES.append(Probe(run.__name__, run, **options))
"""


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-nostdlib", "-O1", f"-Wl,-soname,{path.name}"]
    subprocess.run(
        [*command, "-o", path, "-x", "c", "-", *flags], input=source, text=True, check=True
    )


@dataclass
class Run:
    events: list
    stderr: str

    def of(self, kind):
        return [event for event in self.events if event["event"] == kind]

    @property
    def results(self):
        """By name. Each must have exactly the fields that a record stores."""
        for event in self.of("result"):
            assert set(event) == {"protocol", "event", *ProbeResult.model_fields}
        return {event["name"]: ProbeResult(**event) for event in self.of("result")}

    @property
    def outcomes(self):
        return {name: result.outcome for name, result in self.results.items()}

    @property
    def imports(self):
        assert self.events[-1]["event"] == "end"
        return self.events[-1]["imports"]


class Sandbox:
    """An environment in `folder` whose libraries probe succeeds until a test breaks it."""

    def __init__(self, folder, standin):
        self.folder, self.standin = folder, standin
        self.write("site/tensorflow.py", FAKE_TENSORFLOW)
        self.write("xla/nvvm/libdevice/libdevice.10.bc", "")
        self.ptxas("xla/bin/ptxas", "12.5.82")
        self.env = {
            "PATH": str(folder / "xla/bin"),
            "PYTHONPATH": str(folder / "site"),
            "TMPDIR": str(folder),
            "LD_LIBRARY_PATH": str(folder / "cell"),
            "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={folder / 'xla'}",
            "FAKE_COUNT": str(folder / "count"),
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def ptxas(self, name, version):
        self.write(name, f"#!/bin/sh\necho 'Cuda compilation tools, V{version}'\n").chmod(0o755)

    def start(self, suite="", device="cpu", **request):
        self.write("site/fake_suite.py", SUITE_HEAD + textwrap.dedent(suite))
        env = dict(self.env)
        if device == "gpu":
            env["LD_LIBRARY_PATH"] += f":{self.standin}"
        usual = {"protocol": 1, "standin": str(self.standin), "suite": "fake_suite"}
        path = self.write("request.json", json.dumps({**usual, "device": device, **request}))
        return subprocess.Popen(
            [sys.executable, "-m", "probes", path],
            cwd=ROOT,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, suite="", device="cpu", **request):
        with self.start(suite, device, **request) as process:
            try:
                out, err = process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode == 0, err
        return Run([json.loads(line) for line in out.splitlines()], err)
