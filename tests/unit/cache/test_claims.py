import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from k2box.cache import claims
from k2box.cache.claims import do_once
from k2box.cache.work_dir import PREFIX


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "entry").mkdir()
    return tmp_path / "entry"


def convert(folder, seconds=0):
    def work(work_dir):
        time.sleep(seconds)
        (work_dir / "part").touch()
        (work_dir / "part").rename(folder / "result")

    return do_once(folder, "sif", (folder / "result").exists, work)


def test_one_of_eight_does_the_work(folder):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: convert(folder, 0.2), range(8))) == 1
    assert os.listdir(folder) == ["result"]


def test_a_failed_attempt_frees_the_job(folder):
    with pytest.raises(ZeroDivisionError):
        do_once(folder, "sif", lambda: False, lambda work_dir: 1 / 0)
    assert os.listdir(folder) == []
    assert convert(folder)


def test_the_claim_of_a_killed_process_is_taken_at_once(folder, monkeypatch):
    monkeypatch.setattr(claims.time, "sleep", lambda seconds: seconds and pytest.fail("waited"))
    (folder / ".sif-claim-0").symlink_to(f"{PREFIX}gone")
    assert convert(folder)
    assert os.listdir(folder) == ["result"]


def test_the_claim_of_a_machine_that_lost_power_is_taken_after_a_silence(
    folder, monkeypatch, capsys
):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.1)
    (folder / f"{PREFIX}dead").mkdir()
    (folder / f"{PREFIX}dead/heartbeat").write_text("node7:123 41")
    (folder / ".sif-claim-3").symlink_to(f"{PREFIX}dead")
    assert convert(folder)
    assert "waiting for node7:123" in capsys.readouterr().err
    assert os.listdir(folder) == ["result"]
