"""The tasks that guard slurm.conf, run by Ansible on this machine with stand-ins for Slurm."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lab.cluster import ANSIBLE_DIR, ansible_environment

pytestmark = pytest.mark.slow
ROLE = str(ANSIBLE_DIR / "roles/slurm_hooks")


def guard(folder, *options, listed="n1", node_has_conf=True):
    for name, answer in {"scontrol": "n1", "sinfo": listed}.items():
        (folder / name).write_text(f"#!/bin/sh\necho {answer}\n")
        (folder / name).chmod(0o755)
    conf = folder / "slurm.conf"
    conf.touch()
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "k2box_slurm_bin": str(folder),
        "slurm_hooks_conf": str(conf),
        "slurm_hooks_edit_conf": True,
    }
    groups = {
        "all": {"vars": variables},
        "slurm_controller": {"hosts": {"head": None}},
        "compute": {"hosts": {"gpu": {} if node_has_conf else {"slurm_hooks_conf": ""}}},
    }
    tasks = [{"import_role": {"name": ROLE, "tasks_from": f}} for f in ("check", "configure")]
    play = {"hosts": "all", "gather_subset": ["!all", "!min", "python"], "tasks": tasks}
    (folder / "hosts.json").write_text(json.dumps(groups))
    (folder / "play.json").write_text(json.dumps([play]))
    program = Path(sys.executable).with_name("ansible-playbook")
    done = subprocess.run(
        [program, f"-i{folder}/hosts.json", folder / "play.json", *options],
        cwd=ANSIBLE_DIR,
        env=ansible_environment(),
        input="",
        capture_output=True,
        text=True,
    )
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_the_edit_goes_ahead_when_every_node_has_the_hooks(tmp_path):
    status, output = guard(tmp_path)
    assert status == 0, output
    assert "Prolog=" in (tmp_path / "slurm.conf").read_text()


def test_a_node_that_only_slurm_knows_stops_it(tmp_path):
    status, output = guard(tmp_path, listed="n1 n2")
    assert status and "would drain them: n2." in output, output
    assert (tmp_path / "slurm.conf").read_text() == ""


def test_a_controller_that_was_left_out_stops_it(tmp_path):
    status, output = guard(tmp_path, "--limit=gpu")
    assert status and "slurm.conf on, head." in output, output


@pytest.mark.skipif(Path("/etc/slurm/slurm.conf").exists(), reason="this machine has a slurm.conf")
def test_a_node_without_slurm_conf_stops_it(tmp_path):
    status, output = guard(tmp_path, node_has_conf=False)
    assert status and "slurm.conf on, gpu." in output, output


def test_with_no_edit_to_make_nothing_is_required(tmp_path):
    status, output = guard(tmp_path, "--limit=gpu", "-ek2box_state=absent", listed="n2")
    assert status == 0, output
