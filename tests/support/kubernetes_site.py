"""What an administrator and NVIDIA's GPU operator would set up, and tiny cells that take orders.

The node has no GPU. Its driver is a stand-in that computes nothing, so no cell can pass.
"""

import json
import re
import shutil
from pathlib import Path

import yaml

from support import catalogs
from support.kubernetes_cluster import until
from support.kubernetes_node import DRIVER, NAME
from support.many_gpus import Card, write_driver
from support.registry import BASIC, PASSWORD
from support.tiny import CUDA, CUDNN

RBAC = Path(__file__).parents[2] / "docs/recipes/kubernetes-rbac.yaml"
NAMESPACE, SECRET = "vision-lab", "lab-registry"
CARD = Card("Test Card (not a GPU)", (7, 5))
PRODUCT, VERSION = "Test-Card-not-a-GPU", "580.65.06"
RELEASES = ("2.90.0", "2.91.0", "2.92.0")
_TENSORFLOW = f"""
import os, time
while os.path.exists("{DRIVER}/hold"):
    time.sleep(0.2)
if os.path.exists("{DRIVER}/order.py"):
    exec(open("{DRIVER}/order.py").read())
raise ImportError("this one is tiny")
"""


def add_releases(folder, index):
    for version in RELEASES:
        entry = catalogs.tensorflow(version, CUDA, CUDNN, ["3.11"], loads_nccl=False)
        lock = index.add("tensorflow", version, {"tensorflow/__init__.py": _TENSORFLOW})
        (folder / f"tensorflow/{version}.json").write_text(entry.model_dump_json())
        (folder / f"locks/{entry.builds['3.11'].name}.lock").write_text(lock)


def labels_of(product=PRODUCT, driver=VERSION, capability=(7, 5), count=1):
    labels = {
        "gpu.product": product,
        "gpu.count": count,
        "gpu.compute.major": capability[0],
        "gpu.compute.minor": capability[1],
        "cuda.driver-version.full": driver,
    }
    return {f"nvidia.com/{name}": str(value) for name, value in labels.items()}


class Site:
    def __init__(self, cluster, registry):
        self.cluster, self.driver = cluster, cluster.node.driver
        self.private = (NAME, NAMESPACE, SECRET, registry.host, "127.0.0.1", PASSWORD, BASIC)
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.ask("POST", "namespaces", {"metadata": {"name": NAMESPACE, "labels": restricted}})
        cluster.ask("POST", "runtimeclasses", {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
        login = json.dumps({"auths": {registry.host: {"auth": BASIC}}})
        secret = {"metadata": {"name": SECRET}, "type": "kubernetes.io/dockerconfigjson"}
        self.ask("POST", "secrets", {**secret, "stringData": {".dockerconfigjson": login}})
        text = re.sub("(namespace[-: ]+)tfmatrix", rf"\1{NAMESPACE}", RBAC.read_text())
        self.roles = {each["kind"]: each for each in yaml.safe_load_all(text)}
        self.ask("POST", "serviceaccounts", self.roles["ServiceAccount"])
        request = {"spec": {"expirationSeconds": 86400}}
        self.token = self.ask("POST", "serviceaccounts/tfmatrix/token", request)["status"]["token"]
        self.kubeconfig = cluster.kubeconfig(cluster.folder / "user.conf", self.token, NAMESPACE)
        until("the pods' account", lambda: self.ask("GET", "serviceaccounts/default"))

    def reset(self):
        at_once = {"propagationPolicy": "Background", "gracePeriodSeconds": 1}
        for resource in ("jobs", "pods", "resourcequotas"):
            self.ask("DELETE", resource, at_once)
        for node in self.cluster.ask("GET", "nodes")["items"]:
            if node["metadata"]["name"] != NAME:
                self.cluster.ask("DELETE", f"nodes/{node['metadata']['name']}")
        until("the pods to go", lambda: not self.pods())
        for kind, role in self.roles.items():
            if "Role" in kind:
                self.apply(role)
        for path in self.driver.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.install(CARD)
        self.change_node(labels_of(), gpus=1)

    def apply(self, role):
        path = f"{role['kind'].lower()}s/{role['metadata']['name']}"
        self.cluster.ask("PUT", path, role, role["metadata"].get("namespace"))

    def install(self, *cards):
        """Every pod of the runtime class `nvidia` sees them all."""
        write_driver(self.driver, *cards)
        (self.driver / "gpus").chmod(0o644)

    def change_node(self, labels, gpus, taints=()):
        usual = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
        node, amount = f"nodes/{NAME}", {"nvidia.com/gpu": str(gpus)}
        change = {"metadata": {"labels": labels}, "spec": {"taints": [usual, *taints]}}
        self.cluster.ask("PATCH", node, change)
        self.cluster.ask("PATCH", f"{node}/status", {"status": {"capacity": amount}})

        def offered():
            return amount.items() <= self.cluster.ask("GET", node)["status"]["allocatable"].items()

        until("the kubelet to offer its GPUs", offered)

    def add_dead_node(self, name, labels):
        """It has no kubelet, so no pod starts on it."""
        amount = {"nvidia.com/gpu": "1", "cpu": "8", "memory": "64Gi", "pods": "10"}
        described = {"name": name, "labels": {"kubernetes.io/arch": "amd64", **labels}}
        status = {"capacity": amount, "allocatable": amount}
        self.cluster.ask("POST", "nodes", {"metadata": described, "status": status})

    def hold(self):
        """Until `release`, importing a tiny TensorFlow does not end."""
        (self.driver / "hold").touch()

    def release(self):
        (self.driver / "hold").unlink()

    def order(self, code):
        """Importing a tiny TensorFlow then runs it."""
        (self.driver / "order.py").write_text(code)

    def ask(self, method, path, body=None):
        return self.cluster.ask(method, path, body, NAMESPACE)

    def jobs(self):
        return self.ask("GET", "jobs")["items"]

    def pods(self, *phases):
        pods = self.ask("GET", "pods")["items"]
        return [pod for pod in pods if not phases or pod["status"]["phase"] in phases]

    def jobs_made(self):
        """Since the cluster started."""
        return sum(
            (event["verb"], event["objectRef"]["resource"]) == ("create", "jobs")
            and "dryRun" not in event["requestURI"]
            for event in self.cluster.audited()
            if "objectRef" in event and event["user"]["username"].endswith(":tfmatrix")
        )
