"""k2box installed outside a checkout, and a checkout in an awkward place."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from tests.projects import ROOT, copy_checkout, run

from k2box.build.target import choose_target
from k2box.fetch import path_of
from k2box.lock.pypi_settings import pip_environment

UV = (sys.executable, "-m", "k2box.lock.pypi_settings")

pytestmark = pytest.mark.usefixtures("same_tools")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = copy_checkout(tmp_path_factory.mktemp("clone") / "a path with spaces")
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=test")
    return folder


@pytest.fixture(params=["wheel", "git"])
def source(request, checkout, tmp_path):
    if request.param == "git":
        return f"git+{checkout.as_uri()}"
    run(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, checkout)
    return next(tmp_path.glob("*.whl")).as_uri()


def test_make_image_in_a_path_with_spaces(engine, image, checkout, name):
    done = run("make", "image", "GPU=a40", f"NAME={name}", cwd=checkout)
    assert f"{name}:a40" in done.stdout
    assert engine.image_id(f"{name}:a40") == engine.image_id(image)


def test_installed(engine, image, source, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = Path("environment").absolute()
    k2box = environment / "bin/k2box"
    run(*UV, "venv", "--python", sys.executable, environment)
    install = (*UV, "pip", "install", "--python", environment)

    run(*install, f"k2box @ {source}")
    assert sum(file.stat().st_size for file in environment.glob("lib/**/*")) < 10e6
    assert json.loads(run(k2box, "doctor", "--json", "open-files").stdout)["checks"]
    Path("job.log").write_text("RuntimeError: flock: Function not implemented\n")
    assert "flock" in run(k2box, "explain", "job.log", status=1).stdout
    run(k2box, "audit", path_of(choose_target("a40").locked_k2), "--gpu=h100", status=1)
    assert run(k2box, "run", image, "--", "pwd").stdout == f"{os.getcwd()}\n"
    assert "[build]" in run(k2box, "build", "--gpu=a40", status=2).stderr

    run(*install, f"k2box[build] @ {source}", "--constraints", ROOT / "requirements/build.txt")
    # A record counts only for the suite that wrote it, so one run of the gate shows enough.
    retest = ["--retest"] if source.endswith(".whl") else []
    done = run(k2box, "build", "--gpu=a40", f"--name={name}", "--json", *retest)
    assert json.loads(done.stdout)["id"] == engine.image_id(image)
    assert ("Testing" in done.stderr) == bool(retest)


# The pips of Ubuntu 22.04 and Debian 12, and the one that refuses git+file:///.
@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip==22.0.2", "pip==23.0.1", "pip==23.2.1", "uv"])
def test_the_lines_in_the_docs(checkout, installer, tmp_path):
    lines = re.findall(r"^    pip (install .*)", (ROOT / "docs/installing.md").read_text(), re.M)
    assert len(lines) == 3
    (tmp_path / "k2box").symlink_to(checkout)
    python = tmp_path / "environment/bin/python"
    run(*UV, "venv", "--python", sys.executable, tmp_path / "environment")
    # `python -m uv` prefers its own Python to VIRTUAL_ENV, and would uninstall the tests' k2box.
    environment = {**pip_environment(), "UV_PYTHON": python}
    for line in lines:
        run(*UV, "pip", "uninstall", "k2box", env=environment)
        if installer != "uv":  # again for each line, since the build extra upgrades pip
            run(*UV, "pip", "install", installer, env=environment)
        pip = (*UV, "pip") if installer == "uv" else (python, "-m", "pip")
        words = shlex.split(line.replace("/srv/k2box", f"{tmp_path}/k2box"), comments=True)
        run(*pip, *words, cwd=tmp_path, env=environment)
        status = 0 if "[build]" in line else 2
        run(python.with_name("k2box"), "lock", "--check", cwd=tmp_path, status=status)
