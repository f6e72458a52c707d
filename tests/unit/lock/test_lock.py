import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.projects import ROOT, edit

from k2box.errors import K2boxError
from k2box.lock.model import LockedFile, Section, format_lock, read_lock, write_lock
from k2box.lock.update import describe_changes, update_lock

TEXT = (ROOT / "versions.lock").read_text()
LOCK = read_lock(ROOT / "versions.lock")

names = st.from_regex(r"[a-z][a-z0-9.+-]{0,8}", fullmatch=True)
files = st.builds(
    LockedFile,
    kind=st.just("pypi"),
    name=names,
    version=st.from_regex(r"[0-9][0-9a-z.+~:]{0,8}", fullmatch=True),
    file=names,
    sha256=st.binary(min_size=32, max_size=32).map(bytes.hex),
    size=st.integers(0, 1 << 40),
)


def test_the_lock_is_as_k2box_writes_it():
    assert format_lock(LOCK) == TEXT


def test_only_k2s_own_wheels_have_an_address_or_lack_a_hash():
    assert all(re.search(r"/k2-[^/]+\.whl", line) for line in TEXT.splitlines() if "://" in line)
    everything = [file for section in LOCK.values() for file in section.files]
    assert all(file.sealed or (file.name == "k2" and file.url) for file in everything)


@given(st.text(), st.lists(st.text(), max_size=3), st.lists(files, max_size=3))
def test_round_trip(tmp_path, name, request_, locked):
    lock = {("wheels", name): Section.of(request_, locked)}
    write_lock(tmp_path / "lock", lock)
    assert read_lock(tmp_path / "lock") == lock


@given(st.data())
def test_a_damaged_lock_is_read_or_refused_in_words(tmp_path, data):
    sample = format_lock({key: LOCK[key] for key in [("k2", "torch2.8"), ("conda", "cuda-stub")]})
    start = data.draw(st.integers(0, len(sample)))
    end = start + data.draw(st.integers(0, 30))
    (tmp_path / "lock").write_text(sample[:start] + data.draw(st.text(max_size=4)) + sample[end:])
    with contextlib.suppress(K2boxError):
        for section in read_lock(tmp_path / "lock").values():
            assert all(len(file.sha256) == 64 or file.url for file in section.files)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("images/stacks.toml", "lhotse==1.32.1", "lhotse==1.31.0", "+lhotse==1.31.0"),
        ("images/packages.toml", '"jq",', '"jq", "gawk",', "+gawk"),
        ("images/tools.toml", "cuobjdump =", "dump =", "[conda.dump] is not locked"),
        ("versions.lock", 'version = "1.32.1"', 'version = "1.30.0"', "holds lhotse 1.30.0"),
    ],
)
def test_a_lock_out_of_step_builds_nothing(project, refused, file, old, new, reason):
    edit(project / file, old, new)
    message = refused("build", "--gpu", "a40")
    assert reason in message and "make lock" in message


def test_a_file_name_cannot_leave_the_cache(project, refused):
    edit(project / "versions.lock", 'file = "pool/', 'file = "../pool/')
    assert "cannot be '../pool/" in refused("lock", "--check")


def test_nothing_asked_changes_nothing(project):
    assert update_lock(project) == []
    assert (project / "versions.lock").read_text() == TEXT


def test_an_unknown_upgrade(project, refused):
    assert "holds no such package" in refused("lock", "--upgrade", "lhoste")


def test_changes_are_told():
    def lock(**versions):
        wheels = (LockedFile("pypi", name, v, f"{name}.whl", "0") for name, v in versions.items())
        return {("wheels", "s"): Section.of([], wheels)}

    changes = describe_changes(lock(a="1", b="1", same="1"), lock(b="2", c="1", same="1"))
    assert list(changes) == ["wheels.s: - a 1", "wheels.s: b 1 -> 2", "wheels.s: + c 1"]
