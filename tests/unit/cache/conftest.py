import os

import pytest

from k2box.cache.store import Cache


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, outside any Slurm job."""
    for name in list(os.environ):
        if name.startswith(("SLURM_", "XDG_", "DOCKER_", "REGISTRY_", "APPTAINER_", "K2BOX_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder / "run"))
    return folder


@pytest.fixture
def cache():
    return Cache.of_user()


@pytest.fixture
def site(tmp_path):
    return Cache.of_site(tmp_path / "site")
