"""Gives the locked Podman settings and storage of its own, apart from the host's."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import subprocess
from pathlib import Path

from k2box import paths
from k2box.engines import locked_podman_path
from k2box.errors import K2boxError
from k2box.fetch import fetch
from k2box.fetch.programs import Program, extracted
from k2box.files import replacing
from k2box.host_programs import ensure_program
from k2box.lock.model import LockedFile
from k2box.node import limits
from k2box.node.filesystems import filesystem_type, is_local

_NEED_POLICY = "build|create|import|load|pull|push|run|save"


def set_up(tool: Path, catatonit: LockedFile) -> None:
    home = paths.home_dir()
    if not is_local(home):
        raise K2boxError(
            f"Podman cannot keep images on {filesystem_type(home)}, where {home} lies",
            "Choose a local disk: export K2BOX_HOME=/var/tmp/k2box-$USER",
        )
    if os.geteuid() != 0:
        ensure_program("newuidmap", "uidmap")
    state = home / "podman"
    (state / "tmp").mkdir(parents=True, exist_ok=True)
    init = state / f"catatonit-{catatonit.sha256[:12]}"
    _write(state / "containers.conf", _engine_settings(tool, state, init).encode())
    _write(state / "storage.conf", _storage_settings(state).encode())
    _write(state / "policy.json", b'{"default": [{"type": "insecureAcceptAnything"}]}\n')
    _write(locked_podman_path(), _wrapper(tool, state).encode(), 0o755)
    if not init.exists():
        if os.geteuid() != 0:
            _require_subordinate_ids()
        fetch([catatonit])
        _write(init, extracted(Program(catatonit, "usr/bin/catatonit")).read_bytes(), 0o755)


def _require_subordinate_ids() -> None:
    """Debian's packages have several owners, so one mapped id is not enough."""
    command = [str(locked_podman_path()), "unshare", "cat", "/proc/self/uid_map"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise K2boxError(
            "the locked Podman cannot run without root on this host",
            done.stderr.strip(),
            "It needs user namespaces, which Ubuntu from 23.10 allows only to its own programs.",
            "Use the host's Podman: sudo apt-get install podman",
        )
    if len(done.stdout.splitlines()) < 2:
        raise K2boxError(
            "your account has no subordinate ids, which Podman needs to build without root",
            "Add a range that /etc/subuid does not hold yet, then renew Podman's namespace:",
            "  sudo usermod --add-subuids 900000-965535 --add-subgids 900000-965535 $USER",
            f"  {shlex.quote(str(locked_podman_path()))} system migrate",
        )


def run_folder(state: Path) -> Path:
    """For sockets and locks: short, emptied by a reboot, and the same with or without a login."""
    base = "/run" if os.geteuid() == 0 else "/dev/shm"
    folder = Path(base, f"k2box-{hashlib.sha256(bytes(state)).hexdigest()[:10]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise K2boxError(f"{folder} belongs to another user", "Choose another K2BOX_HOME.")
    return folder


def _engine_settings(tool: Path, state: Path, init: Path) -> str:
    # Podman's default limits can lie above the hard ones, and then no container starts.
    ulimits = {"nofile": limits.raised_open_files(), "nproc": limits.processes()}
    return f"""\
[containers]
default_ulimits = {_toml([f"{name}={soft}:{hard}" for name, (soft, hard) in ulimits.items()])}
init_path = {_toml(init)}
log_driver = "k8s-file"

[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
conmon_path = {_toml([tool / "bin/conmon"])}
helper_binaries_dir = {_toml([tool / "lib/podman", tool / "libexec/podman", tool / "bin"])}
tmp_dir = {_toml(run_folder(state) / "engine")}
image_copy_tmp_dir = {_toml(state / "tmp")}

[engine.runtimes]
runc = {_toml([tool / "bin/runc"])}

[network]
network_config_dir = {_toml(state / "networks")}
default_rootless_network_cmd = "slirp4netns"
"""


def _storage_settings(state: Path) -> str:
    return f"""\
[storage]
driver = "overlay"
graphroot = {_toml(state / "storage")}
rootless_storage_path = {_toml(state / "storage")}
runroot = {_toml(run_folder(state) / "storage")}

[storage.options.overlay]
skip_mount_home = "true"
"""


def _wrapper(tool: Path, state: Path) -> str:
    quoted_tool, quoted_state = shlex.quote(str(tool)), shlex.quote(str(state))
    return f"""\
#!/bin/sh
# Written by k2box: the locked Podman, with its own settings and storage.
export PATH="$PATH:/usr/sbin:/sbin:"{quoted_tool}/bin
export CONTAINERS_CONF={quoted_state}/containers.conf
export CONTAINERS_STORAGE_CONF={quoted_state}/storage.conf
export PODMAN_IGNORE_CGROUPSV1_WARNING=1
# Podman needs a signature policy, and no setting names one. The host's own comes first.
if [ ! -e /etc/containers/policy.json ] && [ ! -e ~/.config/containers/policy.json ]; then
    [ "${{1-}}" = image ] && case ${{2-}} in {_NEED_POLICY}) shift ;; esac
    case ${{1-}} in {_NEED_POLICY})
        command=$1
        shift
        set -- "$command" --signature-policy={quoted_state}/policy.json "$@" ;;
    esac
fi
exec {quoted_tool}/bin/podman "$@"
"""


def _toml(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _write(path: Path, data: bytes, mode: int = 0o644) -> None:
    if not path.exists() or path.read_bytes() != data:
        with replacing(path) as temporary:
            temporary.write_bytes(data)
            temporary.chmod(mode)
