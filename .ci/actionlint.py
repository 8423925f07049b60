"""Runs actionlint on the workflows. It and shellcheck are installed from conda-forge, once."""

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler

from tfmatrix.network import read_network

SPECS = ("actionlint==1.7.12", "shellcheck")


async def install(prefix: Path) -> None:
    channel = read_network().conda_url or "conda-forge"
    gateway, system = rattler.Gateway(prefix / ".cache"), rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], SPECS, gateway, virtual_packages=system)
    await rattler.install(records, prefix, prefix / ".cache", show_progress=False)


if __name__ == "__main__":
    tools = Path(sys.prefix, SPECS[0].replace("==", "-"))
    if not (tools / "installed").exists():
        asyncio.run(install(tools))
        (tools / "installed").touch()
    command = [f"{tools}/bin/actionlint", f"-shellcheck={tools}/bin/shellcheck", "-pyflakes="]
    done = subprocess.run([*command, *map(str, Path(".github/workflows").glob("*.yml"))])
    sys.exit(done.returncode)
