import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k2box.checks.pcie import acs_is_on, judge_pcie
from k2box.checks.result import PASS, SKIP, WARN
from k2box.node.gpus import nvidia_cards


def bridge_config(acs_control):
    """Error reporting at 0x100, which links to ACS at 0x140."""
    config = bytearray(4096)
    struct.pack_into("<HH", config, 0x100, 0x0001, 0x140 << 4 | 1)
    struct.pack_into("<4H", config, 0x140, 0x000D, 1, 0x5F, acs_control)
    return bytes(config)


def sysfs(root, config, iommu="identity", cards=2):
    bridge = root / "pci0000:00/0000:00:01.0"
    (root / "devices").mkdir()
    for number in range(cards):
        card = bridge / f"0000:0{number + 1}:00.0"
        (card / "iommu_group").mkdir(parents=True)
        for name, text in {
            "vendor": "0x10de",
            "class": "0x030200",
            "iommu_group/type": iommu,
        }.items():
            (card / name).write_text(f"{text}\n")
        (root / "devices" / card.name).symlink_to(card)
    (bridge / "config").write_bytes(config)
    return root / "devices"


@pytest.mark.parametrize(
    ("machine", "status", "words"),
    [
        ({"config": bridge_config(0)}, PASS, "2 cards"),
        ({"config": bridge_config(0x1D)}, WARN, "ACS is on at 0000:00:01.0"),
        ({"config": bridge_config(0), "iommu": "DMA-FQ"}, WARN, "IOMMU translates"),
        ({"config": bridge_config(0x1D)[:64]}, SKIP, "only root"),
        ({"config": bridge_config(0x1D), "cards": 1}, SKIP, "two NVIDIA cards"),
    ],
)
def test_what_stands_between_the_cards(tmp_path, machine, status, words):
    result = judge_pcie(sysfs(tmp_path, **machine))
    assert result.status == status and words in result.detail


@given(st.binary(max_size=64))
def test_any_list_of_capabilities_ends(tail):
    assert acs_is_on(bytes(0x100) + tail * 60) in (True, False)


@pytest.mark.parametrize(
    ("driver", "in_use", "for_the_role"), [("nvidia", 1, 1), ("vfio-pci", 0, 0), ("nouveau", 0, 1)]
)
def test_a_virtual_machines_card_is_not_the_nodes(tmp_path, driver, in_use, for_the_role):
    devices = sysfs(tmp_path, b"", cards=1)
    (devices / "0000:01:00.0/driver").symlink_to(tmp_path / driver)
    assert len(nvidia_cards(devices)) == in_use
    assert len(nvidia_cards(devices, with_nouveau=True)) == for_the_role
