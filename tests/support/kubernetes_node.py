"""A kubelet and its containerd, in mount and process namespaces that end with them.

Pods get no network. The runtime class `nvidia` mounts `driver` where GKE mounts NVIDIA's.
"""

import contextlib
import hashlib
import io
import json
import os
import subprocess
import tarfile
import time
from pathlib import Path

NAME = "gpu-node-7.corp.test"
DRIVER = "/usr/local/nvidia/lib64"
PAUSE = "tfmatrix.test/pause:1"
# The kubelet sets these for the whole machine, unless it reads that they are so already.
TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_START = """
mount --make-rshared /
for hidden in /run /var/lib /var/log; do mount -t tmpfs tmpfs $hidden; done
for file in $(cd tunables && find . -type f); do mount --bind tunables/$file /proc/sys/$file; done
containerd --config containerd.toml &
until ctr -a containerd.sock -n k8s.io images import pause.tar; do sleep 0.5; done
"$@" &
wait $!
"""
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{folder}/cni", conf_dir = "{folder}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{folder}/nvidia.json"
"""
# containerd wants to hear of an address. None is set up.
_NO_NETWORK = """#!/bin/sh
cat > /dev/null
[ "$CNI_COMMAND" != ADD ] || echo '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0"}],
  "ips": [{"version": "4", "interface": 0, "address": "203.0.113.1/32"}]}'
"""


class Node:
    def __init__(self, folder):
        self.folder, self.driver = folder, folder / "driver"
        self._cgroup = f"tfmatrix-test-{os.getpid()}"
        self.process = None

    def start(self, kubelet, kubeconfig, port, authority):
        folder = self.folder
        self.driver.mkdir(parents=True)
        for root in _cgroup_roots():
            (root / self._cgroup).mkdir(exist_ok=True)
        for name, text in self._files(port, authority).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        _write_pause_image(folder)
        command = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        command += ["sh", "-ec", _START, "sh", kubelet, "--config=kubelet.json"]
        command += [f"--kubeconfig={kubeconfig}", f"--hostname-override={NAME}"]
        command += [f"--root-dir={folder}/kubelet", f"--cert-dir={folder}/kubelet/pki"]
        with open(folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for _ in range(300):  # until the last process has left them
            own = [root / self._cgroup for root in _cgroup_roots()]
            groups = [path for top in own for path, _, _ in os.walk(top, topdown=False)]
            if not groups:
                return
            for group in groups:
                with contextlib.suppress(OSError):
                    os.rmdir(group)
            time.sleep(0.1)
        raise RuntimeError(f"The cgroup {self._cgroup} is still in use.")

    def _files(self, port, authority):
        spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
        spec["process"].pop("rlimits", None)
        mount = {"destination": DRIVER, "source": str(self.driver), "options": ["rbind", "ro"]}
        spec["mounts"].append({**mount, "type": "bind"})
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "port": port,
            "healthzPort": 0,
            "authentication": {"x509": {"clientCAFile": str(authority)}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": f"unix://{self.folder}/containerd.sock",
            "cgroupRoot": f"/{self._cgroup}",
            "protectKernelDefaults": True,  # it refuses to start, and never sets a tunable
            "makeIPTablesUtilChains": False,
            "failSwapOn": False,
            "resolvConf": "",
            "volumePluginDir": f"{self.folder}/plugins",
            "podLogsDir": f"{self.folder}/pods",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "50Mi"},
        }
        network = {"cniVersion": "0.3.1", "name": "none", "type": "loopback"}
        return {
            "containerd.toml": _CONTAINERD.format(folder=self.folder, pause=PAUSE),
            "nvidia.json": json.dumps(spec),
            "kubelet.json": json.dumps(kubelet),
            "cni/loopback": _NO_NETWORK,
            "cni/none.conf": json.dumps(network),
            **{f"tunables/{name}": f"{value}\n" for name, value in TUNABLES.items()},
        }


def _cgroup_roots():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    return [Path(mount[1]) for mount in mounts if mount[2] in ("cgroup", "cgroup2")]


def _write_pause_image(folder):
    source = "int pause(void); void _exit(int); void *signal(int, void (*)(int));\n"
    source += "int main(void) { signal(15, _exit); for (;;) pause(); }"
    command = ["gcc", "-static", "-o", folder / "pause", "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    layer = _archive({"pause": (folder / "pause").read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/pause"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [PAUSE], "Layers": ["layer.tar"]}]
    files = {"config.json": config, "manifest.json": manifest}
    files = {name: json.dumps(content).encode() for name, content in files.items()}
    (folder / "pause.tar").write_bytes(_archive({**files, "layer.tar": layer}))


def _archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
