import hashlib
import os
from dataclasses import replace

import pytest
from tests.unit.audit.builders import wheel, write

from k2box.errors import CheckFailed
from k2box.fetch import fetch, path_of
from k2box.lock.debian_mirror import debian_mirror
from k2box.lock.model import LockedFile

PATHS = {
    "conda": "linux-64/tiny-1.0-0.conda",
    "debian": "pool/main/t/tiny/tiny_1.0+b1_amd64.deb",
    "pypi": "simple/tiny/tiny-1.0-py3-none-any.whl",
}


def use_mirror(monkeypatch, url):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"{url}/simple")
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("K2BOX_CONDA_MIRROR", url)
    monkeypatch.setenv("K2BOX_DEBIAN_MIRROR", url)


@pytest.fixture(params=PATHS)
def file(request, project, mirror, monkeypatch):
    """One file of each kind, fetched by that kind's real client."""
    use_mirror(monkeypatch, mirror.url)
    kind, path = request.param, PATHS[request.param]
    contents = {
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\n",
    }
    data = wheel(write(mirror.folder / path, b""), contents).read_bytes()
    name = path.rpartition("/")[2] if kind == "pypi" else path
    debian_mirror.cache_clear()
    yield LockedFile(kind, "tiny", "1.0", name, hashlib.sha256(data).hexdigest(), len(data))
    debian_mirror.cache_clear()


def cached_files(project):
    return [path for path in (project.parent / "cache").rglob("*") if path.is_file()]


def test_fetched_once(file, mirror, project):
    fetch([file], "3.10")
    mirror.requests.clear()
    fetch([file], "3.10")
    assert cached_files(project) == [path_of(file)] and not mirror.requests


def test_a_wrong_hash_names_the_file(file, project):
    with pytest.raises(CheckFailed, match="does not have the sha256") as raised:
        fetch([replace(file, sha256="0" * 64)], "3.10")
    assert file.basename in raised.value.what and file.sha256 in str(raised.value)
    assert cached_files(project) == []


@pytest.mark.parametrize("file", ["conda"], indirect=True)
class TestDamage:
    def test_a_damaged_file_is_fetched_again(self, file):
        write(path_of(file), b"damaged")
        fetch([file])
        assert path_of(file).stat().st_size == file.size

    def test_a_cut_download_leaves_nothing(self, file, mirror, project):
        mirror.cut = True
        with pytest.raises(CheckFailed, match="cannot fetch tiny"):
            fetch([file])
        assert cached_files(project) == []

    def test_a_dropped_file_points_to_the_bundle(self, file, mirror):
        (mirror.folder / file.file).unlink()
        with pytest.raises(CheckFailed, match=r"(?s)cannot fetch tiny.*404.*make bundle"):
            fetch([file])

    def test_an_unreachable_mirror(self, file, closed_url, monkeypatch):
        use_mirror(monkeypatch, closed_url)
        with pytest.raises(CheckFailed, match="K2BOX_CONDA_MIRROR"):
            fetch([file])

    def test_only_a_dropped_connection_is_tried_again(self, file, mirror):
        for cut, attempts in ((True, 3), (False, 1)):
            mirror.cut = cut
            mirror.requests.clear()
            with pytest.raises(CheckFailed):
                fetch([replace(file, sha256="0" * 64)])
            assert len(mirror.requests) == attempts
