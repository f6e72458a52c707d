"""A mirror that needs a password, with the real rattler and apt."""

import base64
import hashlib
import json
import subprocess

import pytest
from tests.unit.audit.builders import write

from k2box import paths
from k2box.console import say
from k2box.errors import K2boxError
from k2box.fetch import fetch, path_of
from k2box.lock import resolve_debian
from k2box.lock.debian_mirror import debian_mirror
from k2box.lock.model import LockedFile
from k2box.lock.resolve_conda import resolve_conda

SHA256 = hashlib.sha256(b"tiny").hexdigest()


@pytest.fixture(autouse=True)
def _login(project, mirror, monkeypatch):
    mirror.login = f"Basic {base64.b64encode(b'me:hunter2@/').decode()}"
    for name in ("K2BOX_CONDA_MIRROR", "K2BOX_DEBIAN_MIRROR"):
        monkeypatch.setenv(name, mirror.url.replace("//", "//me:hunter2%40%2F@") + "/main")
    debian_mirror.cache_clear()
    yield
    debian_mirror.cache_clear()


def modes_of_files_with_the_password():
    files = [path for path in paths.cache_dir().rglob("*") if path.is_file()]
    assert files and "hunter2" not in str(files)
    return [path.stat().st_mode & 0o777 for path in files if b"hunter2" in path.read_bytes()]


def test_the_conda_index_holds_no_password(mirror):
    record = {"name": "tiny", "version": "1", "build": "0", "build_number": 0, "sha256": SHA256}
    for subdir, packages in (("linux-64", {"tiny-1-0.conda": record}), ("noarch", {})):
        index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": packages}
        write(mirror.folder / f"main/{subdir}/repodata.json", json.dumps(index).encode())
    assert [file.file for file in resolve_conda(["tiny"], [])] == ["linux-64/tiny-1-0.conda"]
    assert modes_of_files_with_the_password() == []


def test_apt_s_state_holds_the_password_privately(mirror):
    write(mirror.folder / "main/dists/tiny/Release", b"Suite: tiny\n")
    with pytest.raises(K2boxError, match="is not signed"):  # so the login was accepted
        resolve_debian.resolve_alone(["tiny", "sox"])
    assert modes_of_files_with_the_password() == [0o600]


def test_apt_downloads_with_no_password_among_its_arguments(mirror, monkeypatch):
    commands, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda c, **k: commands.append(c) or start(c, **k))
    file = LockedFile("debian", "tiny", "1", "pool/tiny_1_all.deb", SHA256, 4)
    write(mirror.folder / "main" / file.file, b"tiny")
    fetch([file])
    assert path_of(file).read_bytes() == b"tiny"
    assert commands and "hunter2" not in str(commands)


@pytest.mark.parametrize("kind", ["conda", "debian"])
def test_a_failed_download_shows_no_password(kind, capsys):
    with pytest.raises(K2boxError, match="404") as raised:
        fetch([LockedFile(kind, "tiny", "1", "missing/tiny", SHA256, 4)])
    say(str(raised.value))
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["conda-index/0123.info.json", "apt/bookworm/sources.list"])
def test_what_an_earlier_release_cached_is_removed(name):
    file = write(paths.cache_dir() / name, b"https://me:hunter2@mirror.invalid")
    (paths.cache_dir() / name.partition("/")[0]).chmod(0o755)
    fetch([])
    assert not file.exists()
