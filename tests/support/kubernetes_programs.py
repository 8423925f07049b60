"""Kubernetes and etcd from conda-forge, installed once beside the tests' Python."""

import asyncio
import sys
from pathlib import Path

import rattler

from tfmatrix.network import read_network

# Later kubelets ask more of containerd than Debian 12's has.
SPECS = ("kubernetes-server==1.31.4", "etcd==3.4.16")


async def _install(prefix):
    channel = read_network().conda_url or "conda-forge"
    gateway, system = rattler.Gateway(prefix / ".cache"), rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], SPECS, gateway, virtual_packages=system)
    await rattler.install(records, prefix, prefix / ".cache", show_progress=False)


def programs():
    """The folder that holds them."""
    prefix = Path(sys.prefix, SPECS[0].replace("==", "-"))
    if not (prefix / "installed").exists():
        asyncio.run(_install(prefix))
        (prefix / "installed").touch()
    return prefix / "bin"
