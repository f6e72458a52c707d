"""Cards, and the many ways in which people and nvidia-smi write their names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from k2box.table import Table

_BRAND_WORDS = {"nvidia", "tesla", "geforce", "quadro", "grid"}
# What may follow a card's name without changing its chip: "A100-SXM4-80GB", "RTX 3090 Ti".
_VARIANT_WORD = re.compile(
    r"sxm\d*|pcie?|nvl|dgxs|hbm\d\w*|\d+gb?|gb|\d+[abcq]?|ti|d|ls|fhhl"
    r"|blackwell|server|workstation|edition|max|q"
)


class Capability(NamedTuple):
    """A compute capability, such as 8.6."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Capability | None:
        """From `8.6` or `sm_86`; None for anything else."""
        match = re.fullmatch(r"(\d\d?)\.(\d)|sm_?(\d\d?)(\d)", text.strip().lower(), re.ASCII)
        return cls(*(int(part) for part in match.groups() if part)) if match else None

    @property
    def sm(self) -> str:
        return f"sm_{self.major}{self.minor}"

    def runs_cubin(self, built_for: Capability) -> bool:
        """Machine code runs on its own major version, at an equal or higher minor."""
        return self.major == built_for.major and self.minor >= built_for.minor

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class Gpu:
    name: str
    title: str
    capability: Capability
    all_nvlink: bool = False  # its usual board links every pair of GPUs by NVLink
    min_driver: str = ""  # set where the card is newer than its stack's lowest driver
    pci_ids: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    def words_matched(self, text: str) -> int:
        """How many of the leading words are this card's name; 0 if `text` means another card."""
        words = name_words(text)
        spellings = {"".join(name_words(name)) for name in (self.name, self.title, *self.aliases)}
        for length in range(len(words), 0, -1):
            only_variants_follow = all(_VARIANT_WORD.fullmatch(word) for word in words[length:])
            if only_variants_follow and "".join(words[:length]) in spellings:
                return length
        return 0


def name_words(text: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", text.lower()) if word not in _BRAND_WORDS]


def read_capability(table: Table, key: str, text: str) -> Capability:
    capability = Capability.parse(text)
    if capability is None:
        raise table.error(key, f"holds {text!r}, not a compute capability", 'Write it like "8.6".')
    return capability


def read_gpu(name: str, table: Table) -> Gpu:
    table.allow_only(
        "title", "compute_capability", "all_nvlink", "min_driver", "pci_ids", "aliases"
    )
    capability = table.get("compute_capability", str)
    return Gpu(
        name=name,
        title=table.get("title", str, name.upper()),
        capability=read_capability(table, "compute_capability", capability),
        all_nvlink=table.get("all_nvlink", bool, False),
        min_driver=table.text("min_driver", r"\d+(\.\d+)*", '"570.26"', ""),
        pci_ids=tuple(pci_id.upper() for pci_id in table.strings("pci_ids", ())),
        aliases=table.strings("aliases", ()),
    )
