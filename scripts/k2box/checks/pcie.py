"""ACS and the IOMMU, either of which can make transfers between two GPUs hang."""

from __future__ import annotations

import struct
from pathlib import Path

from k2box.checks.request import Request
from k2box.checks.result import PASS, SKIP, WARN, Result
from k2box.node.filesystems import read_kernel_file
from k2box.node.gpus import DEVICES, nvidia_cards

_EXTENDED_CAPABILITIES = 0x100  # where their list starts in a device's configuration space
_ACS = 0x000D
_ACS_REDIRECTS = 0b1101  # SrcValid, ReqRedir and CmpltRedir, as lspci calls them


def check(request: Request) -> Result:
    return judge_pcie(DEVICES)


def judge_pcie(devices: Path = DEVICES) -> Result:
    cards = nvidia_cards(devices)
    if len(cards) < 2:
        return Result(SKIP, "peer-to-peer takes two NVIDIA cards on the PCI bus")
    bridges = {above for card in cards for above in card.parents if (above / "config").exists()}
    acs = {bridge.name: acs_is_on((bridge / "config").read_bytes()) for bridge in sorted(bridges)}
    findings, fixes = [], []
    if redirecting := [name for name, on in acs.items() if on]:
        findings.append(f"ACS is on at {', '.join(redirecting)}")
        fixes.append("Turn ACS off in the firmware's settings, unless virtual machines need it.")
    if any(read_kernel_file(card / "iommu_group/type").startswith("DMA") for card in cards):
        findings.append("the IOMMU translates the GPUs' addresses")
        fixes.append("Add iommu=pt to the kernel's command line.")
    if findings:
        detail = f"{' and '.join(findings)}, so PCIe peer-to-peer may hang"
        return Result(WARN, detail, "\n".join([*fixes, "Until then: export NCCL_P2P_LEVEL=NVL"]))
    if None in acs.values():
        return Result(SKIP, "the IOMMU is not in the way; only root on the host can read ACS")
    return Result(PASS, f"neither ACS nor the IOMMU is in the way of {len(cards)} cards")


def acs_is_on(config: bytes) -> bool | None:
    """None where the kernel shows only the header, as it does to all but root."""
    if len(config) < _EXTENDED_CAPABILITIES:
        return None
    offset, seen = _EXTENDED_CAPABILITIES, set()
    while offset not in seen and _EXTENDED_CAPABILITIES <= offset <= len(config) - 8:
        seen.add(offset)
        capability, link, _, control = struct.unpack_from("<4H", config, offset)
        if capability == _ACS:
            return bool(control & _ACS_REDIRECTS)
        offset = link >> 4
    return False
