"""Under a real engine and real Apptainer, with a tiny image."""

import os
import signal
from pathlib import Path

import pytest
from tests.launch.conftest import Launcher
from tests.projects import K2BOX, run
from tests.registry import tiny_images

from k2box.catalog.record import record_path
from k2box.node import processes
from k2box.tools.install import ensure_tool

WRITE = 'for folder; do (echo saved >"$folder/$0") 2>/dev/null && echo "$folder"; done; true'


@pytest.fixture(scope="module")
def tiny(engine, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("tiny"), f"k2box-safe-{os.urandom(4).hex()}"
    (folder / "context").mkdir()
    image = tiny_images.build(engine, folder / "context", f"{name}:a40", name)
    ensure_tool("apptainer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("K2BOX_CACHE", str(folder / "cache"))
        image.record().save()
        run(K2BOX, "export", image.tag, "-o", folder / "tiny.sif")
        yield image, folder / "tiny.sif"
    engine.call("rmi", "--force", image.id)


@pytest.fixture(params=["engine", "apptainer"])
def box(request, tiny, tmp_path):
    image, sif = tiny
    return Launcher(image.tag if request.param == "engine" else str(sif), tmp_path)


def test_a_write_reaches_the_host_or_fails(box):
    name = f"k2box-test-{os.urandom(4).hex()}"
    script = f'set -- / /opt /run /var /tmp /var/tmp "$HOME" .; {WRITE}'
    written = box.run("sh", "-c", script, name).stdout.splitlines()
    files = [box.workdir / folder / name for folder in written]
    try:
        assert all(file.exists() for file in files), written
        assert written == ["/tmp", "/var/tmp", str(Path.home()), "."]
    finally:
        for file in files:
            file.unlink(missing_ok=True)


def test_values_arrive_whole_and_are_on_no_command_line(box):
    secret = os.urandom(8).hex()
    values = [f" {secret} '#' ", f"{secret}\n语音\r"]
    options = ["--env", f"A={values[0]}", f"--env=B={values[1]}"]
    script = 'printf "%s|%s|end\\n" "$A" "$B"; read -r line'
    with box.start("sh", "-c", script, options=options) as process:
        printed = process.stdout.buffer.readline() + process.stdout.buffer.readline()
        files = (processes.read(pid, "cmdline") for pid in processes.all_pids())
        shown = [text for text in files if secret in text]
        process.communicate("\n")
    assert printed.decode() == "|".join([*values, "end\n"])
    assert not shown


def test_the_image_s_mount_outlives_a_term_to_every_process(tiny, tmp_path):
    script = "trap 'sleep 0.5; cat /version; exit 0' TERM; echo ready; read -r line"
    with Launcher(str(tiny[1]), tmp_path).start("sh", "-c", script) as process:
        assert process.stdout.readline() == "ready\n"
        family = processes.descendants({process.pid}, processes.parents())
        processes.send(signal.SIGTERM, family)
        assert process.stdout.readline().startswith("k2box-safe-"), process.stderr.read()
        assert process.wait(30) == 0


@pytest.mark.parametrize("options", [[], ["--runtime=apptainer"]])
def test_a_local_image_needs_a_passing_record(tiny, tmp_path, monkeypatch, options):
    monkeypatch.setenv("K2BOX_CACHE", str(tmp_path / "cache"))
    image = tiny[0]
    box = Launcher(image.tag, tmp_path)
    assert not record_path(image.id).exists()
    assert "no test record" in box.run("env", options=options, status=1).stderr
    image.record("fail").save()
    assert "\n  imports\n" in box.run("env", options=options, status=1).stderr
    assert box.run("env", options=[*options, "--allow-untested"]).stdout
