import json
import os

import pytest
from tests.unit.roles.programs import load

job_scratch = load("scratch", "job_scratch")
node_check = load("slurm_hooks", "node_check")
survey_scratch = load("scratch", "survey_scratch")
survey_cluster = load("slurm_cluster", "survey_cluster")
survey_runtime = load("runtime", "survey_runtime")
judge_cards = load("driver", "judge_cards")


def made_by_the_prolog(root, job):
    job_scratch.create(str(root), f"job-{job}", os.getuid(), os.getgid())
    return root / f"job-{job}"


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_removal_handles_a_tree_deeper_than_any_path(tmp_path):
    here = os.open(made_by_the_prolog(tmp_path, 1), os.O_RDONLY)
    for name in ["deep"] * 1500:
        os.mkdir(name, dir_fd=here)
        above, here = here, os.open(name, os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.close(here)
    job_scratch.remove(str(tmp_path), "job-1")
    assert os.listdir(tmp_path) == []


def test_a_link_in_the_place_of_a_jobs_folder_is_replaced_not_followed(tmp_path):
    (tmp_path / "elsewhere").mkdir(mode=0o755)
    (tmp_path / "elsewhere/file").touch()
    made_by_the_prolog(tmp_path, 1).rmdir()
    (tmp_path / "job-1").symlink_to(tmp_path / "elsewhere")
    job_scratch.create(str(tmp_path), "job-1", os.getuid(), os.getgid())
    assert not (tmp_path / "job-1").is_symlink()
    assert (tmp_path / "elsewhere/file").exists()


def test_nothing_is_swept_unless_slurm_answers(tmp_path):
    made_by_the_prolog(tmp_path, 1)
    with pytest.raises(OSError, match="Slurm did not list its jobs"):
        job_scratch.sweep(str(tmp_path), "/bin/false")
    assert (tmp_path / "job-1").exists()


def test_no_hook_touches_a_folder_that_a_person_made(tmp_path):
    (tmp_path / "job-2024").mkdir()
    made_by_the_prolog(tmp_path, 1)
    job_scratch.sweep(str(tmp_path), "/bin/true")
    with pytest.raises(FileExistsError):
        made_by_the_prolog(tmp_path, 2024)
    job_scratch.remove(str(tmp_path), "job-2024")
    assert os.listdir(tmp_path) == ["job-2024"]


def test_of_folders_with_no_marker_only_those_of_running_jobs_are_taken_on(tmp_path, capsys):
    root = tmp_path / "scratch"
    for job in (1, 2, 3):
        (root / f"job-{job}").mkdir(parents=True)
    squeue = program(tmp_path / "squeue", f"echo 1 {os.getuid()}; echo 2 {os.getuid() + 1}")
    job_scratch.adopt(str(root), squeue)
    assert capsys.readouterr().out.split() == [f"{root}/job-2", f"{root}/job-3"]
    job_scratch.sweep(str(root), "/bin/true")
    assert sorted(os.listdir(root)) == ["job-2", "job-3"]


DRAIN = ["State=DRAIN", "Reason=k2box: gpu: lost"]


@pytest.mark.parametrize(
    ("fault", "state", "reason", "update"),
    [
        ("", "IDLE", "", []),
        ("gpu:\n lost", "MIXED", "", DRAIN),
        ("gpu: lost", "IDLE+DRAIN", "k2box: gpu: lost", []),
        ("gpu: lost", "IDLE+DRAIN", "k2box: scratch: gone", DRAIN),
        ("gpu: lost", "IDLE", "k2box: gpu: lost", DRAIN),
        ("gpu: lost", "IDLE", "an admin's, since undrained", DRAIN),
        ("", "IDLE+DRAIN", "k2box: gpu: lost", ["State=UNDRAIN"]),
        ("", "DOWN+DRAIN", "k2box: gpu: lost", ["State=UNDRAIN"]),
        ("gpu: lost", "IDLE+DRAIN", "Prolog error", []),
        ("gpu: lost", "DOWN", "new fans", []),
        ("", "IDLE+DRAIN", "upgrading k2box: back soon", []),
    ],
)
def test_the_node_check_touches_only_its_own_reasons(fault, state, reason, update):
    shown = f"NodeName=a\n   State={state} ThreadsPerCore=1\n"
    shown += f"   Reason={reason} [root@2026-01-01T00:00:00]\n" if reason else ""
    assert node_check.decide(fault, shown) == update


def test_a_drain_is_handed_over_once_the_sites_hook_has_failed():
    def shown(state, reason):
        return f"   State={state}\n   Reason={reason} [root@2026-01-01T00:00:00]\n"

    state, reason = node_check.decide("", shown("IDLE+DRAIN", "k2box: gpu: lost"), site_failed=True)
    assert (state, reason) == (DRAIN[0], "Reason=Prolog or epilog error, after k2box: gpu: lost")
    assert node_check.decide("", shown("IDLE+DRAIN", reason.removeprefix("Reason="))) == []
    assert node_check.decide("", shown("IDLE+DRAIN", "Epilog error"), site_failed=True) == []
    assert node_check.decide("", shown("IDLE", "k2box: gpu: lost"), site_failed=True) == []


def test_a_slow_scratch_is_a_fault_only_three_times_in_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(node_check, "STALLS", tmp_path / "stalls")
    slow = "scratch: no answer within 10 s."
    checks = [[slow], [slow, "gpu: lost"], [], [slow], [slow], [slow]]
    assert [*map(node_check.confirmed, checks)] == [None, "gpu: lost", "", None, None, slow]
    assert node_check.decide(None, "State=IDLE+DRAIN\nReason=k2box: scratch: gone\n") == []


def test_a_missing_disk_and_a_closed_folder_are_faults(tmp_path):
    assert "not mounted" in node_check.hidden_from_root(str(tmp_path), on_own_disk=True)
    tmp_path.chmod(0o700)
    assert "cannot enter" in node_check.hidden_from_root(str(tmp_path), on_own_disk=False)
    tmp_path.chmod(0o755)
    assert node_check.hidden_from_root(str(tmp_path), on_own_disk=False) == ""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Surveys a folder, given its options in fstab and whether the role has mounted it."""
    path = tmp_path / "a scratch"
    path.mkdir(mode=0o755)
    monkeypatch.setattr(survey_scratch, "FSTAB", tmp_path / "fstab")
    monkeypatch.setattr(survey_scratch, "INSTALLED", tmp_path / "record")
    monkeypatch.setattr(survey_scratch, "check_disk", lambda *_: "ext4")
    monkeypatch.setattr(survey_scratch, "check_filesystem", lambda *_: None)

    def survey(options, mounted, **wanted):
        line = f"UUID=1 {tmp_path}/a\\040scratch/ ext4 {options} 0 0\n"
        survey_scratch.FSTAB.write_text(f"\n#{line}{line if options else ''}")
        record = {"path": str(path), "made_by_us": False, "on_own_disk": mounted}
        survey_scratch.INSTALLED.write_text(json.dumps(record))
        usual = {"state": "present", "device": "/dev/x", "format": False, "filesystems": []}
        return survey_scratch.survey({**record, **usual, "mount_options": "ours", **wanted})

    return survey


@pytest.mark.parametrize(("options", "mounted"), [("defaults", True), ("ours", False)])
def test_the_sites_own_mount_is_neither_taken_over_nor_removed(scratch, options, mounted):
    assert "Unset scratch_device" in scratch(options, mounted)["problem"]
    assert scratch(options, mounted, state="absent")["our_source"] == ""
    assert scratch(options, mounted, device="")["problem"] == ""


def test_the_disk_that_we_mounted_is_recognised(scratch):
    assert scratch("", False)["problem"] == ""
    found = scratch("ours", True)
    assert (found["problem"], found["our_source"]) == ("", "UUID=1")


def test_dockers_flags_are_found_in_its_unit_and_its_environment(tmp_path):
    (tmp_path / "docker").write_text('#OPTS="--default-shm-size=1G"\nOPTS="--default-ulimit a=1"\n')
    start = "ExecStart={ path=/usr/bin/dockerd ; argv[]=/usr/bin/dockerd %s ; pid=0 }\n"
    with_file = f"{start % '$OPTS'}EnvironmentFiles={tmp_path}/docker (ignore_errors=yes)\n"
    assert survey_runtime.set_by_flags(start % "-H fd://") == []
    assert survey_runtime.set_by_flags(start % "--default-shm-size=1G") == ["default-shm-size"]
    assert survey_runtime.set_by_flags(with_file) == ["default-ulimits"]


def test_jobs_are_counted_by_their_processes_when_slurm_does_not_answer(tmp_path, monkeypatch):
    titles = ["slurmstepd: [7.batch]", "slurmstepd: [7.0]", "/usr/sbin/slurmstepd\0infinity", ""]
    for pid, title in enumerate(titles):
        (tmp_path / str(pid)).mkdir()
        (tmp_path / f"{pid}/cmdline").write_text(title)
    count = survey_cluster.jobs_running_here
    monkeypatch.setattr(survey_cluster, "jobs_running_here", lambda: count(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert survey_cluster.count_jobs() == 1


def test_a_removal_waits_for_every_job_if_slurm_does_not_say_what_they_run(tmp_path, monkeypatch):
    survey_use = load("cli", "survey_use")
    k2box = "/usr/bin/python3\0-I\0/opt/k2box/releases/1/bin/k2box"
    for pid, line in enumerate(["slurmstepd: [7.0]", f"{k2box}\0run", f"{k2box}\0doctor", "vi"]):
        (tmp_path / str(pid)).mkdir()
        (tmp_path / f"{pid}/cmdline").write_text(line)
    monkeypatch.setattr(survey_use, "PROCESSES", tmp_path)
    assert survey_use.survey(str(tmp_path), ["k2box"]) == ["job 7", "process 1"]
    program(tmp_path / "squeue", "echo 7")
    program(tmp_path / "scontrol", "echo python train.py")
    assert survey_use.survey(str(tmp_path), ["apptainer"]) == []
    assert survey_use.survey(str(tmp_path), []) == ["job 7"]


@pytest.mark.parametrize(
    ("line", "squeue", "problem"),
    [
        ("NodeName=a RealMemory=2 Gres=gpu:4", "echo 7", ""),
        ("NodeName=a RealMemory=1 Gres=gpu:3", "echo 7", "would end job 7"),
        ("", "true", ""),
        ("", "false", "Start slurmctld first"),
    ],
)
def test_a_node_loses_gpus_or_leaves_only_when_idle(tmp_path, monkeypatch, line, squeue, problem):
    program(tmp_path / "squeue", squeue)
    monkeypatch.setenv("PATH", str(tmp_path))
    old = "NodeName=a RealMemory=1 Gres=gpu:4"
    said = "".join(load("slurm_cluster", "judge_conf").ends_jobs(old, line, 0, is_controller=True))
    assert problem in said and bool(said) == bool(problem)


def test_cores_of_two_kinds_are_only_counted():
    assert survey_cluster.cpu_settings(2, 32, 64) == "Sockets=2 CoresPerSocket=16 ThreadsPerCore=2"
    assert survey_cluster.cpu_settings(1, 24, 32) == "CPUs=32"


def verdict(card, driver, capability, *images):
    table = f"index,uuid,name,driver_version,compute_cap\n0,GPU-0,{card},{driver},{capability}\n"
    return judge_cards.judge({"pci_ids": [], "table": table}, images)


def test_cards_and_drivers_are_judged_against_the_images():
    assert verdict("NVIDIA A40", "535.216.01", "8.6", "host:5000/k2box:a40")["problems"] == []
    (old,) = verdict("NVIDIA A40", "470.82.01", "8.6", "a40-torch2.8-0123456789ab")["problems"]
    assert "needs driver 525" in old
    wrong = verdict("Tesla V100-SXM2-32GB", "535.216.01", "7.0", "a40")
    assert "make image GPU=v100" in wrong["problems"][0] and not wrong["open_modules"]


def test_cards_that_the_driver_does_not_list_are_a_problem():
    found = judge_cards.judge({"pci_ids": ["2235"], "table": ""}, [])
    assert "nvidia-smi does not list them" in found["problems"][0] and found["open_modules"]
