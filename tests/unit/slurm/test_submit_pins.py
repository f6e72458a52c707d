"""What a submitted script carries to the node. sbatch only records its call here."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from k2box.registry.image import sidecar_of

SECRET = 'hunter2 it\'s "$(id)" #\\ 语音'


@pytest.fixture(autouse=True)
def _slurm(bench):
    bench.program("sbatch", '#!/bin/sh\necho "$@" >sbatch.args; echo 7')
    srun = '#!/bin/bash\necho "$@" >srun.args; while [[ $1 == --* ]]; do shift; done; exec "$@"'
    bench.program("srun", srun)


def run_saved_script(bench, **env):
    command, env = ["bash", "slurm-7.sbatch"], {**bench.environ, **env}
    with (bench.workdir / "log").open("w+") as log:
        status = subprocess.call(command, cwd=bench.workdir, env=env, stdout=log, stderr=log)
        log.seek(0)
        return status, log.read()


def files_with(word, folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if word.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("options", "env"),
    [
        (["--env", f"TOKEN={SECRET}"], {}),
        (["--env", "TOKEN", "--export=NONE"], {"TOKEN": SECRET}),
        (["--env", "TOKEN"], {"TOKEN": SECRET, "SBATCH_EXPORT": "NONE"}),
    ],
)
def test_a_value_reaches_the_command_through_a_private_file(bench, options, env):
    bench.call("submit", *options, bench.image, "--", "printenv", "TOKEN", env=env)
    status, log = run_saved_script(bench)
    assert status == 0 and SECRET in log.splitlines()
    (bench.workdir / "log").unlink()
    (file,) = files_with("hunter2", bench.workdir.parent)
    assert file.suffix == ".env" and file.stat().st_mode & 0o777 == 0o600

    file.unlink()
    status, log = run_saved_script(bench)
    assert status == 2 and "k2box submit" in log


def test_a_name_travels_in_the_environment_and_is_stored_nowhere(bench):
    command = (bench.image, "--", "printenv", "TOKEN")
    bench.call("submit", "--env", "TOKEN", *command, env={"TOKEN": "hunter2"})
    assert files_with("hunter2", bench.workdir.parent) == []
    assert "later" in run_saved_script(bench, TOKEN="later")[1].splitlines()


def test_a_value_for_sbatch_s_export_is_only_in_the_private_script(bench):
    bench.call("submit", "--export=ALL,TOKEN=hunter2", bench.image, "--", "true")
    (script,) = files_with("hunter2", bench.workdir.parent)
    assert script.name == "slurm-7.sbatch" and script.stat().st_mode & 0o777 == 0o600


def test_a_refused_job_leaves_no_values_behind(bench):
    bench.program("sbatch", "#!/bin/sh\nexit 1")
    bench.call("submit", "--env", "TOKEN=hunter2", bench.image, "--", "true", status=1)
    assert files_with("hunter2", bench.workdir.parent) == []


@pytest.mark.parametrize("text", ["TOKEN=my hunter2", "TOKEN='hunter2", "A-hunter2=1"])
def test_a_bad_env_file_is_refused_and_not_quoted(bench, text):
    (bench.workdir / "vars").write_text(text)
    said = bench.run("true", options=["--env-file", "vars"], status=2).stderr
    assert "vars" in said and "hunter2" not in said


@pytest.mark.parametrize("described", [True, False])
def test_a_job_stops_if_its_file_was_replaced(bench, described):
    sidecar = sidecar_of(bench.image)
    if not described:
        sidecar.unlink()
    bench.call("submit", *["--allow-untested"] * (not described), bench.image, "--", "touch", "ran")
    assert run_saved_script(bench)[0] == 0
    os.unlink(bench.workdir / "ran")

    if described:
        other = {**json.loads(sidecar.read_text()), "digest": f"sha256:{'e' * 64}"}
        sidecar.write_text(json.dumps(other))
    else:
        bench.image.write_bytes(b"hsqs and more")
    status, log = run_saved_script(bench)
    assert status == 1 and "has been replaced" in log
    assert not (bench.workdir / "ran").exists()
