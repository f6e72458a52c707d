import gzip
import io
import lzma
import tracemalloc

import pytest
from tests.unit.explain.cases import first_line, ids

from k2box.errors import K2boxError
from k2box.explain import explain_logs, explain_text

ERROR = b"RuntimeError: received 0 items of ancdata\n"


class Trickle(io.BytesIO):
    """A pipe that gives a byte at a time."""

    def read(self, size=-1):
        return super().read(1)


@pytest.mark.parametrize("data", [gzip.compress(ERROR), ERROR.decode().encode("utf-16")])
def test_the_format_is_recognised_in_a_slow_pipe(data):
    assert ids(explain_logs([Trickle(data)])) == ["open-files"]


def test_gzip_files_joined_by_cat():
    assert first_line(explain_text(gzip.compress(b"one\ntwo\n") + gzip.compress(ERROR))) == 3


def test_a_gzip_that_was_cut_off_is_read_up_to_the_cut(capsys):
    numbers = "".join(f"{n}\n" for n in range(5000)).encode()
    assert ids(explain_text(gzip.compress(ERROR + numbers)[:-2000])) == ["open-files"]
    assert "cut off" in capsys.readouterr().err


def test_a_gzip_with_nothing_readable_is_refused():
    with pytest.raises(K2boxError, match="damaged gzip"):
        explain_text(b"\x1f\x8b" + b"\xff" * 50)


def test_another_compression_is_named_with_its_remedy():
    with pytest.raises(K2boxError, match=r"xzcat LOG \| k2box explain"):
        explain_text(lzma.compress(ERROR))


def test_an_empty_log_is_pointed_out(tmp_path, capsys):
    (tmp_path / "job.out").touch()
    assert ids(explain_logs([tmp_path / "job.out"])) == []
    assert "job.out is empty" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "advice"), [("absent.log", "Check the path"), ("", "log files")])
def test_a_path_that_cannot_be_read(tmp_path, name, advice):
    with pytest.raises(K2boxError, match=advice):
        explain_logs([tmp_path / name])


@pytest.mark.parametrize("unit", [b" ", b"\x1b[", b"1234567890 of 1234567890, "])
def test_memory_does_not_grow_with_a_line(unit):
    size = 32 << 20
    packed = gzip.compress(unit * (size // len(unit)) + b" " + ERROR, compresslevel=1)
    explain_text("")  # loads the rules
    tracemalloc.start()
    try:
        report = explain_text(packed)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert ids(report) == ["open-files"]
    assert len(report.findings[0].text) < 500
    assert peak < size / 2
