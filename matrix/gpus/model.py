"""A host's GPUs, and the targets that they make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pynvml

from ..errors import HostError
from ..values import Frozen, Target
from . import inventory

OR_WITHOUT = "To check the cells without the GPU, pass --no-gpu."
# The capped probes take two logical GPUs of 1 GiB, beside the CUDA context.
NEEDED_BYTES = 3 << 30
NEEDED_SHARE = 0.6  # of a GPU that is smaller
CONTEXT_BYTES = 512 << 20


def has_room(free_bytes: int, memory_bytes: int) -> bool:
    """For the probes, as seen by a process that has its CUDA context."""
    return free_bytes >= min(NEEDED_BYTES, NEEDED_SHARE * memory_bytes)


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one MIG instance."""

    uuid: str
    name: str
    compute_capability: str | None
    free_bytes: int | None
    driver: str
    memory_bytes: int | None = None
    index: str = "0"  # as nvidia-smi counts; 2:1 for an instance
    parent: str | None = None  # the UUID of the GPU that an instance is part of
    taken: bool = False  # it admits one process, and has one

    @property
    def busy(self) -> bool:
        if self.free_bytes is None or self.memory_bytes is None:
            return self.taken
        context = min(CONTEXT_BYTES, self.memory_bytes // 10)
        return self.taken or not has_room(self.free_bytes - context, self.memory_bytes)


class Inventory(Frozen):
    gpus: tuple[Gpu, ...] = ()
    unusable: tuple[tuple[str, str], ...] = ()  # an index, and why
    refusal: tuple[int, str] | None = None  # NVML's code and text, where there is a card or driver
    wsl: bool = False

    @classmethod
    def here(cls) -> "Inventory":
        return cls.model_validate(inventory.take())

    @property
    def warnings(self) -> list[str]:
        return [f"GPU {index} cannot be used. {why}." for index, why in self.unusable]

    def check(self, or_else: str = OR_WITHOUT, host: str = "This host") -> None:
        """A GPU that cannot be reached is an error, and not a host without one."""
        if self.refusal:
            code, text = self.refusal
            remedy = {
                pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "The driver was upgraded: reboot.",
                pynvml.NVML_ERROR_NO_PERMISSION: "Give this user access to /dev/nvidia*.",
            }.get(code, "Install and load NVIDIA's driver, until `nvidia-smi` works.")
            message = f"{host} has an NVIDIA GPU or driver, but NVML says: {text}."
            raise HostError(message, f"{remedy} {or_else}")
        if self.unusable and not self.gpus:
            raise HostError(self.warnings[0], f"Check `nvidia-smi -L`. {or_else}")


def by_model(gpus: Iterable[Gpu]) -> list[list[Gpu]]:
    models: dict[tuple[str, str | None, bool], list[Gpu]] = {}
    for gpu in gpus:
        models.setdefault((gpu.name, gpu.compute_capability, not gpu.parent), []).append(gpu)
    return list(models.values())


def freest_first(gpus: Iterable[Gpu]) -> list[Gpu]:
    return sorted(gpus, key=lambda gpu: (gpu.busy, -(gpu.free_bytes or 0)))


def target_of(model: Sequence[Gpu]) -> Target:
    """Of identical GPUs. Two can test NCCL, unless they are MIG instances or only one is free."""
    first, free = model[0], [gpu for gpu in model if not gpu.busy]
    return Target(
        gpu=first.name,
        compute_capability=first.compute_capability,
        driver=first.driver,
        gpu_count=1 if first.parent else min(len(free or model), 2),
    )
