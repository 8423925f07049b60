"""A dockerd of the tests' own: its own socket and folders, and no hand on the host's network."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import docker

HOOK = Path(__file__).with_name("nvidia_hook.py")


class Dockerd:
    def __init__(self, folder):
        self.folder = folder
        self.host = f"unix://{folder}/docker.sock"
        # The hook copies whatever is here into each container that asks for a GPU.
        self.driver = folder / "driver"
        self.hook_log = folder / "hook.log"

    def start(self):
        if os.geteuid() != 0 or not shutil.which("dockerd"):
            raise RuntimeError(
                "The integration tests start a dockerd of their own, which takes root and Docker "
                "Engine. `nox -s tests -- tests/unit` needs neither."
            )
        hook = self.folder / "bin/nvidia-container-runtime-hook"
        hook.parent.mkdir(parents=True, exist_ok=True)
        hook.write_text(f"#!/bin/sh\nexec {sys.executable} {HOOK} {self.folder}\n")
        hook.chmod(0o755)
        (self.folder / "daemon.json").write_text("{}")
        # On the system's containerd, the default namespaces would be shared with its dockerd.
        name = f"tfmatrix-test-{os.getpid()}"
        command = [
            "dockerd",
            *(f"--host={self.host}", f"--config-file={self.folder}/daemon.json"),
            *(f"--data-root={self.folder}/data", f"--exec-root={self.folder}/run"),
            *(f"--containerd-namespace={name}", f"--containerd-plugins-namespace={name}-plugins"),
            *(f"--pidfile={self.folder}/pid", "--bridge=none", "--iptables=false"),
            *("--ip6tables=false", "--ip-forward=false", "--ip-masq=false"),
        ]
        with open(self.folder / "log", "ab") as log:
            env = {**os.environ, "PATH": f"{hook.parent}:{os.environ['PATH']}"}
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        for _ in range(600):
            with contextlib.suppress(docker.errors.DockerException):
                self.client = docker.DockerClient(base_url=self.host, timeout=600)
                return
            if self.process.poll() is not None:
                break
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"dockerd did not start:\n{(self.folder / 'log').read_text()[-2000:]}")

    def stop(self):
        self.process.terminate()
        self.process.wait(120)
        # It leaves its network namespace mounted.
        for line in reversed(Path("/proc/mounts").read_text().splitlines()):
            if line.split()[1].startswith(f"{self.folder}/"):
                subprocess.run(["umount", "-l", line.split()[1]], check=True)

    def kill(self):
        """As a crash would: its containers go on running. `start` brings it back."""
        self.process.kill()
        self.process.wait()
        # Its own containerd dies with it, and as a zombie would be taken for a live one.
        (self.folder / "run/containerd/containerd.pid").unlink(missing_ok=True)

    def tags(self):
        return {tag for image in self.client.images.list() for tag in image.tags}

    def run(self, image, command, **options):
        """The output of a command that must succeed."""
        options = {"network_mode": "none", "remove": True, **options}
        return self.client.containers.run(image, command, **options).decode()
