"""`k2box run --print docker` for a local image, and that line under the real engine."""

import subprocess


def test_the_line_names_a_tested_image_that_can_write_only_what_is_kept(user, old, engine):
    script = 'for to in /opt/lost kept "$K2BOX_SCRATCH/a"; do (: >"$to") && echo "$to"; done; env'
    arguments = (
        "run",
        "--print=docker",
        "--gpus=0",
        "--env=TOKEN",
        old.tag,
        "--",
        "sh",
        "-c",
        script,
    )
    assert "untested" in user.k2box(*arguments, status=1).stderr
    user.has_tested(old)
    line = user.k2box(*arguments).stdout
    assert old.id in line and old.tag not in line

    # Podman takes the same flags, but its default for nproc can lie above the hard limit.
    nproc = "--ulimit=nproc=$(ulimit -u) " if engine.name == "podman" else ""
    docker = f'docker() {{ TOKEN=later command "$0" run --network=none {nproc}"${{@:2}}"; }}'
    command = ["bash", "-c", f"{docker}\n{line}", engine.executable]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[:2] == ["kept", "/k2box-scratch/a"]
    assert "TOKEN=later" in done.stdout and "Read-only file system" in done.stderr
