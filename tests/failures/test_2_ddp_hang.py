"""DDP hangs without a message while the model is set up, and NCCL_P2P_LEVEL=NVL cures it.

The hang itself takes GPUs. In its place, a gloo rank stalls unless the real NCCL has read a
setting that would cure it.
"""

import json
import re
import sys
from pathlib import Path

import pytest
from tests.checks import cards
from tests.checks.box import causes, finish
from tests.projects import K2BOX

from k2box.engines.flags import mount_flag

TRAIN = ("python", "-c", "import blocked_p2p, train_ddp")
PY_SPY = Path(sys.executable).with_name("py-spy")


@pytest.fixture
def without_our_default(box, payloads):
    box.add(payloads / "blocked_p2p.py", payloads / "train_ddp.py")
    return [mount_flag(box.write("empty.conf", ""), "/etc/nccl.conf")]


def ddp_check(box, **options):
    before = ("python", "blocked_p2p.py")
    row = box.doctor("ddp", "--hang-timeout", 4, before=before, **options)["ddp"]
    assert row["status"] == "fail"
    return row


def test_the_hang(box, without_our_default):
    bare = {"flags": without_our_default}
    with box.stuck(*TRAIN, "file:///tmp/init", after="stalled", **bare) as job:
        found = json.loads(finish([K2BOX, "stacks", "--json", box.host_pid(job)]).stdout)
        pid = next(process["pid"] for process in found["processes"] if process["rank"] == 0)
        dump = finish([PY_SPY, "dump", "--pid", str(pid)]).stdout
    assert "_verify_param_shape_across_processes" in dump

    on_pcie = cards.in_image(box.folder, cards.A40, cards.A40, link="PXB")
    assert box.doctor("nccl", flags=without_our_default + on_pcie)["nccl"]["status"] == "warn"
    assert box.doctor("nccl", flags=on_pcie)["nccl"]["status"] == "pass"
    row = ddp_check(box, **bare)
    assert re.match(
        r"the first all-reduce did not finish within 4 s; with NCCL_P2P_LEVEL=NVL it works, "
        r"at [\d.]+ GB/s\nrank 0:\n.* in all_reduce\n(?s:.*)rank 1:\n.* in wait_for_traffic\n",
        row["detail"],
    ), row
    assert row["fix"].startswith("export NCCL_P2P_LEVEL=NVL\n")

    assert causes(dump)[0] == "nccl-p2p"

    done = box.launch(*TRAIN)
    assert (done.returncode, done.stdout) == (0, "trained\n"), done.log


def test_the_ladder_goes_on_to_peer_to_peer_off(box, without_our_default):
    row = ddp_check(box, flags=without_our_default, env={"NVLINK_TOO": 1})
    assert "with NCCL_P2P_LEVEL=NVL: the first all-reduce did not finish" in row["detail"]
    assert row["fix"].startswith("export NCCL_P2P_DISABLE=1\n")
