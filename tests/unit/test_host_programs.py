import os

from k2box import host_programs

# Like apt-get on a new machine, whose lists another update holds for a while.
APT_GET = """#!/bin/sh
cd "${0%/*}"
case $* in
    *update) [ -e waited ] && exec touch lists
        touch waited
        echo 'E: Could not get lock /var/lib/apt/lists/lock. It is held by process 1' >&2
        exit 100 ;;
    *' wanted') [ -e lists ] && cp apt-get k2box-wanted ;;
esac
"""


def test_an_install_waits_for_another_update_of_the_lists(tmp_path, monkeypatch):
    (tmp_path / "apt-get").write_text(APT_GET)
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert host_programs.ensure_program("k2box-wanted", "wanted") == f"{tmp_path}/k2box-wanted"
