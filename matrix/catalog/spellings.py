"""The names of GPUs and drivers that `check` accepts, as patterns and a table for the page."""

import re
from typing import Any

from . import drivers, gpu_names
from .gpus import GPUS


def spellings() -> dict[str, Any]:
    """`names` is by a name's words, sorted. Where it gives several cards, the name is ambiguous."""
    cards = {card: place for place, card in enumerate(GPUS)}
    names = {
        " ".join(sorted(words)): [cards.setdefault(card, len(cards)) for card in found]
        for words, found in gpu_names.every_name()
        if found
    }
    laptop = "|".join(sorted(gpu_names.LAPTOP))
    rewrites = (*gpu_names.REWRITES, (rf"\b({laptop})\b", "laptop"))
    return {
        "cards": list(cards),
        "listed": len(GPUS),  # the rest are generations
        "names": names,
        "rewrites": [(pattern, re.sub(r"\\(\d)", r"$\1", new)) for pattern, new in rewrites],
        "packaging": gpu_names.PACKAGING,
        "capability": gpu_names.CAPABILITY.replace("(?P<", "(?<"),
        "drivers": drivers.SPELLINGS,
    }
