"""Roles used alone, on a machine with no Slurm."""

import json

import pytest
from tests.cluster.helpers import as_root, files_of, host_of, install, play_role, refusal, write

pytestmark = pytest.mark.slow

# What Docker needs in order to start inside a container, and a limit of the site's own.
DAEMON_JSON = """{"iptables": false, "bridge": "none", "storage-driver": "vfs", "ip-forward": false,
  "default-ulimits": {"core": {"Name": "core", "Soft": 0, "Hard": 0}}}
"""


@pytest.mark.parametrize("role", ["cli", "limits", "scratch", "nccl", "runtime"])
def test_a_role_alone_settles_and_removes_itself(solo, role):
    before = files_of(solo)
    assert play_role(solo, role).changed
    assert play_role(solo, role).changed == 0
    play_role(solo, role, k2box_state="absent")
    play_role(solo, "cli", k2box_state="absent")
    assert files_of(solo) ^ before == set()


def test_cgroups_are_off_only_among_trusted_users(solo):
    play = play_role(solo, "slurm_cluster", check=False, slurm_cluster_trusted_users=False)
    assert "could use other jobs' GPUs" in refusal(play)


def test_the_sites_own_apptainer_is_used(solo):
    play_role(solo, "runtime")
    as_root(solo, "cp -L /usr/local/bin/apptainer /usr/bin/apptainer")
    play_role(solo, "runtime")
    assert solo.run("command -v apptainer").stdout.strip() == "/usr/bin/apptainer"


def test_dockers_settings_are_merged_and_restored(solo):
    write(solo, "/etc/docker/daemon.json", DAEMON_JSON, mode="640")
    host = host_of(solo, "controller")
    play_role(solo, "runtime", runtime_engine="docker")
    settings = json.loads(host.file("/etc/docker/daemon.json").content)
    assert settings["bridge"] == "none" and settings["default-shm-size"].endswith("m")
    assert {*settings["default-ulimits"]} == {"core", "nofile", "memlock"}
    assert settings["default-ulimits"]["nofile"]["Soft"] == solo.nofile
    assert host.service("docker").is_running  # it refuses settings that it cannot read
    assert play_role(solo, "runtime", runtime_engine="docker").changed == 0
    play_role(solo, "runtime", k2box_state="absent")
    file = host.file("/etc/docker/daemon.json")
    assert (file.content_string, file.mode) == (DAEMON_JSON, 0o640)


def test_podman_keeps_the_sites_other_limits(solo):
    install(solo, "podman")
    own = '[containers]\ndefault_ulimits = ["core=0:0", "nofile=1024:1024"]\n'
    write(solo, "/etc/containers/containers.conf", own)
    play_role(solo, "runtime", runtime_engine="podman")
    podman = (
        "podman --root=/var/tmp/store --runroot=/run/store --tmpdir=/run/try --storage-driver=vfs"
    )
    create = f"{podman} create --network=none --rootfs /srv true"
    made = json.loads(as_root(solo, f"{podman} inspect $({create})"))[0]["HostConfig"]
    limits = {limit["Name"]: limit["Soft"] for limit in made["Ulimits"]}
    assert (limits["RLIMIT_CORE"], limits["RLIMIT_NOFILE"]) == (0, solo.nofile)
    assert made["ShmSize"] > 1 << 30
