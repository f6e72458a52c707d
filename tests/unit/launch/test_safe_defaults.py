"""With no special option, no work is lost, no secret is shown, and no other job's card is taken."""

import shlex
from pathlib import Path

import pytest
from tests.unit.launch.conftest import task

NO_PREFLIGHT = ["--no-preflight"]
SPAWNS = """
import os
def run(rank):
    os.environ["RANK"] = str(rank)
if False:
    mp.spawn(run, args=(), nprocs=world_size)
print("ran")
"""
IS_A_RANK = '"""Not by mp.spawn(run, nprocs=2)."""\nimport os\nprint("ran", os.getenv("RANK"))'
# Two ranks, whose arguments are templates.
TORCHRUN = """#!/usr/bin/env python
import os, string, subprocess, sys
words = [string.Template(word).safe_substitute() for word in sys.argv[sys.argv.index("--") + 1 :]]
for rank in "01":
    subprocess.run(words, env={**os.environ, "LOCAL_RANK": rank})
"""


@pytest.mark.parametrize(
    "argument",
    [
        "/var/cache",
        "/var/cache/not/yet",
        "--exp-dir=/var/cache/exp",
        "ark,scp:feats.ark,/var/cache/feats.scp",
        "../" * 20 + "var/cache/exp",
        "dangling/epoch-1.pt",
    ],
)
def test_an_unmounted_argument_stops_with_a_bind_that_works(bench, argument):
    (bench.workdir / "dangling").symlink_to("/var/cache/not-yet")
    error = bench.run("true", argument, status=1).stderr
    assert "Fix: add --bind /var/cache\n" in error
    bench.run("true", argument, options=["--bind", "/var/cache"])


def test_what_is_mounted_or_the_image_s_or_no_path_is_let_through(bench):
    (bench.workdir / "a, b").mkdir()
    paths = ("exp/new", "~/exp", "/tmp/exp", f"--dir={bench.workdir}/a, b/new", "/", "/dev/null")
    others = ("/opt/python/bin/python", "s/var/x/", "http://host/var", "echo /var", "x" * 5000, "")
    assert "not mounted" not in bench.run("true", *paths, *others).stderr


def test_the_home_is_the_user_s_own_and_caches_always_have_a_folder(bench):
    home = Path(bench.environ["HOME"])
    env = bench.env_in_job()
    assert env["HOME"] == str(home)  # it does not exist, so ~/exp fails and is not lost
    assert env["XDG_CACHE_HOME"].startswith(env["K2BOX_SCRATCH"])
    home.mkdir()
    assert "XDG_CACHE_HOME" not in bench.env_in_job()
    assert "XDG_CACHE_HOME" in bench.env_in_job(options=["--bind", f"{home}:ro"])


def test_a_site_cannot_make_enroot_s_root_writable(bench):
    bench.run("true", env={"ENROOT_ROOTFS_WRITABLE": "yes"})
    assert (bench.bin / "enroot.last").read_text().startswith("writable=no ")


@pytest.mark.parametrize(
    ("launcher", "command"),
    [
        ("torchrun", "train.py --world-size 4"),
        ("task", "python -m train"),
        ("task", "bash train.sh"),
        ("torchrun", "sh -c 'cd . && ./train.py'"),
    ],
)
def test_a_script_that_starts_its_own_ranks_takes_no_launcher(bench, launcher, command):
    (bench.workdir / "train.py").write_text(SPAWNS)
    (bench.workdir / "train.sh").write_text("python train.py")
    done = bench.run(*shlex.split(command), options=["--launcher", launcher], status=1)
    assert "train.py starts its own ranks" in done.stderr and not done.stdout


def test_submit_refuses_it_too(bench):
    (bench.workdir / "train.py").write_text(SPAWNS)
    submit = ("submit", "--print", "--launcher=torchrun", bench.image, "--", "train.py")
    assert "starts its own ranks" in bench.call(*submit, status=1).stderr


@pytest.mark.parametrize("text", [IS_A_RANK, SPAWNS + 'os.environ["RANK"]'])
def test_a_script_that_reads_its_rank_takes_one(bench, text):
    (bench.workdir / "train.py").write_text(text)
    assert "ran" in bench.run("train.py", options=["--launcher=task"]).stdout


@pytest.mark.parametrize(("text", "fix"), [(SPAWNS, "--ntasks=1"), (IS_A_RANK, "--launcher task")])
def test_two_copies_of_a_training_are_refused(bench, text, fix):
    (bench.workdir / "train.py").write_text(text)
    tasks = [bench.start("run", bench.image, "--", "train.py", env=task(n, 2)) for n in range(2)]
    for process in tasks:
        out, err = process.communicate(timeout=60)
        assert (process.returncode, out) == (1, "") and fix in err


@pytest.mark.parametrize(("shown", "missing"), [(0, "0,1,2,3"), (3, ": 3")])
def test_a_job_with_fewer_gpus_than_it_was_given_stops(bench, shown, missing):
    bench.gpus(shown)
    done = bench.run("echo", "ran", env=task(gpus="0,1,2,3"), status=1)
    assert not done.stdout and f"{missing}\n" in done.stderr and "--exclude=gpu07" in done.stderr


@pytest.mark.parametrize(
    ("given", "options", "exported"),
    [
        ("2,3", ["--env", "CUDA_VISIBLE_DEVICES=0,1"], {}),
        ("2,3", ["--env", "CUDA_VISIBLE_DEVICES=2,GPU-0"], {}),
        ("2,3", ["--env", "NVIDIA_VISIBLE_DEVICES=0"], {}),
        ("2,3", ["--env", "CUDA_VISIBLE_DEVICES"], {"CUDA_VISIBLE_DEVICES": "0"}),
        ("2,3", [], {"CUDA_VISIBLE_DEVICES": "0,1"}),
        ("", [], {"CUDA_VISIBLE_DEVICES": "0"}),
    ],
)
def test_cards_outside_the_allocation_are_refused(bench, given, options, exported):
    bench.gpus(4)
    environ = {**task(gpus=given), **exported}
    done = bench.run("true", options=[*NO_PREFLIGHT, *options], env=environ, status=2)
    assert f"it has {given or 'none'}," in done.stderr


@pytest.mark.parametrize(
    ("shown", "cuda", "option", "expected"),
    [
        (4, "2,3", "CUDA_VISIBLE_DEVICES=3", "3"),
        (4, "2,3", "NVIDIA_VISIBLE_DEVICES=GPU-2", "2"),
        (4, "2,3", "NVIDIA_VISIBLE_DEVICES=all", "2,3"),
        (2, "0,1", "CUDA_VISIBLE_DEVICES=1", "1"),  # where Slurm confines devices
    ],
)
def test_a_job_may_choose_among_its_own_cards(bench, shown, cuda, option, expected):
    bench.gpus(shown)
    environ = {**task(gpus="2,3"), "CUDA_VISIBLE_DEVICES": cuda}
    env = bench.env_in_job(options=[*NO_PREFLIGHT, "--env", option], env=environ)
    assert env["CUDA_VISIBLE_DEVICES"] == expected


def test_each_rank_is_told_its_real_card(bench):
    bench.gpus(4)
    bench.program("torchrun", TORCHRUN)
    show = (*NO_PREFLIGHT, bench.image, "--", "printenv", "K2BOX_GPU")
    assert bench.call("run", "--launcher=torchrun", *show, env=task(gpus="2,3")).stdout == "2\n3\n"
    tasks = [
        bench.start("run", "--launcher=task", *show, env=task(n, 2, gpus="2,3")) for n in range(2)
    ]
    assert [process.communicate(timeout=60)[0] for process in tasks] == ["2\n", "3\n"]
    assert bench.call("run", "--launcher=task", *show, env=task()).stdout == "-1\n"


def test_values_are_in_no_process_s_arguments(bench):
    options = ("--env", "TOKEN=it's secret", "--env=KEY=secret")
    script = 'echo "$TOKEN, $KEY, $1"; read -r line'
    command = ("sh", "-c", script, "--env", "A=b")
    with bench.start("run", *options, bench.image, "--", *command) as process:
        assert process.stdout.readline() == "it's secret, secret, A=b\n"
        own = Path(f"/proc/{process.pid}/cmdline").read_text()
        process.communicate("\n")
    assert "--env\0TOKEN\0--env=KEY\0" in own and "A=b" in own
    assert "secret" not in own + (bench.bin / "enroot.last").read_text()


def test_a_passed_variable_acts_as_a_given_one(bench):
    values = {"MASTER_PORT": "4242", "MASTER_ADDR": "::1", "PYTHONPATH": "/a", "TMPDIR": "/var/tmp"}
    options = [f"--env={name}" for name in values]
    env = bench.env_in_job(options=options, env=values)
    assert values.items() <= env.items()
    assert (
        "no port" in bench.run("true", options=options, env={"MASTER_PORT": "x"}, status=2).stderr
    )
