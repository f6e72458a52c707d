"""A site as it would really be: cgroups on, an admin who uses sudo, a registry with TLS.

The tests run in this order, each from where the last one left off.
"""

import base64
import json

import pytest
from tests.cluster.helpers import WaitingJob, as_root, files_of, host_of, install, refusal, write
from tests.registry.security import Authority

pytestmark = pytest.mark.slow
PASSWORD = "a secret: $1"
AS_AT_A_SITE = {
    "ansible_user": "admin",
    "slurm_cluster_cgroups": True,
    "slurm_cluster_cpus": 0,
    "slurm_cluster_settings": {},
}


@pytest.fixture(scope="module")
def before(solo):
    install(solo, "sudo")
    as_root(solo, "useradd --create-home --password '*' admin")
    write(solo, "/etc/sudoers.d/admin", "admin ALL=(ALL) NOPASSWD: ALL\n", mode="440")
    return files_of(solo)


@pytest.fixture(scope="module")
def play(solo, before):
    def play(*options, **variables):
        return solo.play(*options, **AS_AT_A_SITE, **variables)

    play()
    return play


def test_a_job_can_open_only_its_own_gpus(solo, play):
    probe = "for gpu in /dev/lab-gpu?; do cat $gpu 2>&1; done; true"
    answers = solo.run(f"srun --gpus=1 sh -c '{probe}'").stdout.splitlines()
    # No driver is behind these files, so the one that the job may open is "not there".
    assert [answer.rpartition(": ")[2] for answer in answers] == [
        "No such device or address",
        *["Operation not permitted"] * 3,
    ]


def test_the_cache_is_filled_over_tls_with_no_secret_in_the_log(solo, play, push_tiny, tmp_path):
    repository = push_tiny(solo).partition("/")[2]
    authority = Authority(tmp_path)
    files, address = authority.server_settings(), f"127.0.0.1:{solo.machines.registry_port}"
    login = base64.b64encode(f"ops:{PASSWORD}".encode()).decode()
    (tmp_path / "auth.json").write_text(json.dumps({"auths": {address: {"auth": login}}}))
    (tmp_path / "secrets.json").write_text(json.dumps({"registry_users": {"ops": PASSWORD}}))
    options = ("--tags=registry,site_cache", "--diff", "-vvv", f"-e@{tmp_path}/secrets.json")
    variables = {
        "registry_certificate": files["certificate"],
        "registry_key": files["key"],
        "site_cache_images": [f"{address}/{repository}"],
        "site_cache_ca_file": str(authority.file),
        "site_cache_path": "/home/admin/cache",
        "site_cache_owner": "admin",
    }
    without_login = play(*options, check=False, **variables)
    assert without_login.status and "login" in without_login.output
    with_login = play(*options, site_cache_auth_file=str(tmp_path / "auth.json"), **variables)
    assert with_login.changed == 1
    key = (tmp_path / "server.key").read_text().splitlines()[1]
    for secret in (PASSWORD, login, key, "$2b$"):
        assert secret not in without_login.output + with_login.output
    assert as_root(solo, f"grep -rlF {login} /tmp /home /etc", check=False) == ""

    play("--tags=site_cache", k2box_state="absent", **variables)
    assert not host_of(solo, "controller").file("/home/admin/cache").exists


def test_slurm_is_not_removed_under_a_job(solo, play):
    job = WaitingJob(solo)
    assert "Slurm still has jobs" in refusal(play(check=False, k2box_state="absent"))
    assert job.end() == "COMPLETED"


def test_removal_takes_slurm_and_the_registry_too(solo, before, play):
    own = "PartitionName=debug Nodes=ALL MaxTime=10"
    as_root(solo, f"echo {own} >> /etc/slurm/slurm.conf")
    play(k2box_state="absent")
    host = host_of(solo, "controller")
    assert own in host.file("/var/backups/k2box-slurm.conf").content_string
    assert not any(map(host.exists, ("slurmd", "slurmctld", "munged", "docker-registry", "k2box")))
    left = [line for line in files_of(solo) - before if "/var/lib/k2box-registry" not in line]
    assert [line for line in left if any(w in line for w in ("k2box", "slurm", "munge"))] == []
    assert play(k2box_state="absent").changed == 0
