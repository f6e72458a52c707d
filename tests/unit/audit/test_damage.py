"""Damaged input gets a message: never a traceback or a hang, and never a pass if it is cut off."""

import json
import os
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.unit.audit.builders import (
    SECTION_TABLE_OFFSET,
    container,
    elf,
    library,
    patched,
    report_on,
    wheel,
    write,
)

from k2box.audit import Verdict, fatbin

LIBRARY = library(container("sm_80 sm_86 compute_86"), container("sm_86 sm_90a"))
CONTAINER = LIBRARY.index(b"\x50\xed\x55\xba")
ENTRY = CONTAINER + 16
FATBIN_SECTION = len(LIBRARY) - 2 * 64
HUGE = 2**63 + 8

fields = st.sampled_from([("B", 8), ("<H", 16), ("<I", 32), ("<Q", 64)])
extremes = st.sampled_from([0, 1, 2**15, 2**31 - 1, 2**31, 2**63, 2**64 - 1])
edits = st.lists(
    st.tuples(st.integers(0, 9999), fields, extremes | st.integers(0, 2**64 - 1)),
    min_size=1,
    max_size=4,
)
targets = st.sampled_from(["sm_35", "sm_86", "sm_90a", "sm_100f", "compute_52", "compute_120a"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damage")


@pytest.fixture(scope="module")
def originals(folder):
    return {"a.so": LIBRARY, "a.whl": wheel(folder / "a.whl", {"a/a.so": LIBRARY}).read_bytes()}


def complaint(path):
    error = report_on(path).error()
    assert error.exit_status == 2 and path.name in str(error)
    return str(error)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.example/spec/v1\n", "is not an ELF library"),
        (LIBRARY[:20], "is cut off"),
        (LIBRARY[:-1], "is cut off"),
        (patched(LIBRARY, 4, "B", 9), "names no known class"),
        (patched(LIBRARY, 18, "<H", 190), "is a bare cubin"),
        (patched(LIBRARY, SECTION_TABLE_OFFSET, "<Q", 0), "has no section table"),
        (patched(LIBRARY, SECTION_TABLE_OFFSET, "<Q", HUGE), "its headers need 9,223,"),
        (patched(LIBRARY, 58, "<H", 0), "section headers of 0 bytes"),
        (patched(patched(LIBRARY, 60, "<H", 0), 32 - 4 * 64, "<Q", HUGE), "the limit is 8 MiB"),
        (patched(LIBRARY, 62, "<H", 1), "table of names is missing"),
        (patched(LIBRARY, FATBIN_SECTION, "<I", 2**31), "name lies outside"),
        (patched(LIBRARY, FATBIN_SECTION + 32, "<Q", HUGE), "its headers need 9,223,"),
        (patched(LIBRARY, CONTAINER, "<I", 0xDEADBEEF), f"bad header at byte {CONTAINER}"),
        (patched(LIBRARY, CONTAINER + 6, "<H", 0), f"bad header at byte {CONTAINER}"),
        (patched(LIBRARY, CONTAINER + 8, "<Q", HUGE), f"bad header at byte {CONTAINER}"),
        (patched(LIBRARY, ENTRY + 4, "<I", 0), f"bad header at byte {ENTRY}"),
        (patched(LIBRARY, ENTRY + 8, "<Q", HUGE), f"bad header at byte {ENTRY}"),
        (patched(LIBRARY, ENTRY + 28, "<I", 2**31), f"bad header at byte {ENTRY}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(tmp_path, data, message):
    assert message in complaint(write(tmp_path / "a.so", data))
    assert message in complaint(wheel(tmp_path / "a.whl", {"a.so": data}))


def test_a_terabyte_of_padding_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(fatbin, "MAX_HEADERS", 1000)
    data = patched(LIBRARY, FATBIN_SECTION + 24, "<Q", len(LIBRARY))
    path = write(tmp_path / "a.so", patched(data, FATBIN_SECTION + 32, "<Q", 1 << 40))
    os.truncate(path, len(LIBRARY) + (1 << 40))
    assert "more than 1,000 pieces" in complaint(path)
    path.unlink()


def test_a_wheel_that_declares_too_much_is_refused_unread(tmp_path):
    data = wheel(tmp_path / "a.whl", {"a.so": LIBRARY}).read_bytes()
    bomb = patched(data, data.index(b"PK\1\2") + 24, "<I", 4 * 10**9)
    assert "declares 4,000,000,000 bytes" in complaint(write(tmp_path / "a.whl", bomb))


def test_a_wheel_with_a_huge_index_is_refused_unread(tmp_path):
    end = wheel(tmp_path / "a.whl", {}).read_bytes()
    with (tmp_path / "a.whl").open("wb") as stream:
        stream.seek(1 << 30)
        stream.write(patched(end, 12, "<I", 1 << 30))
    assert "index above the limit" in complaint(tmp_path / "a.whl")


def test_a_wheels_checksum_is_verified(tmp_path):
    padded = elf({".nv_fatbin": container("sm_86")}) + bytes(1 << 20)
    data = wheel(tmp_path / "a.whl", {"a.so": padded}, zipfile.ZIP_STORED).read_bytes()
    assert "Bad CRC" in complaint(write(tmp_path / "a.whl", patched(data, 900_000, "B", 1)))


def test_unbounded_compression_is_refused(tmp_path):
    path = wheel(tmp_path / "a.whl", {"a.so": LIBRARY}, zipfile.ZIP_BZIP2)
    assert "method that wheels do not use" in complaint(path)


@pytest.mark.parametrize("name", ["a.so", "a.whl"])
@given(length=st.integers(0, 9999))
def test_no_cut_off_file_passes(folder, originals, name, length):
    data = originals[name]
    path = write(folder / name, data[: length % len(data)])
    assert report_on(path).verdict is Verdict.UNREADABLE and complaint(path)


@pytest.mark.parametrize("name", ["a.so", "a.whl"])
@given(edits=edits)
def test_any_corruption_ends_in_a_report(folder, originals, name, edits):
    data = originals[name]
    for offset, (layout, bits), value in edits:
        data = patched(data, offset % (len(data) - 7), layout, value % 2**bits)
    path = write(folder / name, data)

    report = report_on(path)
    assert json.loads(json.dumps(report.to_json()))["verdict"] == report.verdict.value
    assert all(line.isprintable() for line in report.table().splitlines())
    passed = report.verdict in (Verdict.NATIVE, Verdict.PTX, Verdict.NO_GPU_CODE)
    assert passed or name in str(report.error()) or "a.so" in str(report.error())


@given(start=st.sampled_from([b"", b"\x7fELF\x02\x01", b"PK\3\4"]), rest=st.binary(max_size=300))
def test_noise_is_unreadable(folder, start, rest):
    assert complaint(write(folder / "noise.so", start + rest))


@given(layout=st.lists(st.tuples(st.lists(targets, min_size=1), st.integers(0, 70)), min_size=1))
def test_what_is_written_is_read_back_from_a_file_and_from_a_wheel(folder, layout):
    data = library(*(container(" ".join(names)) + bytes(gap) for names, gap in layout))
    for path in write(folder / "b.so", data), wheel(folder / "b.whl", {"b.so": data}):
        (found,) = report_on(path).libraries
        assert {*found.architectures, *found.ptx} == {name for each, _ in layout for name in each}
