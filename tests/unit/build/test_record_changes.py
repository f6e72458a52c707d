import subprocess
import sys

import pytest
from tests.projects import ROOT

BEFORE = "mkdir etc && echo a >etc/file && ln -s file etc/link"


def record(folder, command):
    subprocess.run(["sh", "-ec", BEFORE], cwd=folder, check=True)
    script = ROOT / "images/steps/record_changes.py"
    return subprocess.run([sys.executable, script, "sh", "-ec", command], cwd=folder).returncode


def listed(file):
    return file.read_text().split("\0")[:-1]


@pytest.mark.parametrize(
    ("command", "changed", "removed"),
    [
        ("rm etc/file && echo a >etc/file", [], []),
        ("echo b >etc/file", ["./etc/file"], []),
        ("chmod +x etc/file", ["./etc/file"], []),
        ("ln -sf elsewhere etc/link", ["./etc/link"], []),
        ("mkdir new && touch 'new/a b'", ["./new", "./new/a b"], []),
        ("rm etc/link", [], ["./etc/link"]),
        ("mkdir proc process", ["./process"], []),
    ],
)
def test_what_counts_as_a_change(tmp_path, command, changed, removed):
    assert record(tmp_path, command) == 0
    assert (listed(tmp_path / ".changed"), listed(tmp_path / ".removed")) == (changed, removed)


def test_a_failed_command_fails_the_step(tmp_path):
    assert record(tmp_path, "exit 7") == 7
    assert not (tmp_path / ".changed").exists()
