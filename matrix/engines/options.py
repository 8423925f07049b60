"""Which engine to use, and how."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineOptions:
    engine: str = "auto"
    base: str | None = None
    builder: str = "auto"
    build_network: str = "host"
    time_scale: float = 1  # multiplies the time limits of installs and builds
