#!/usr/bin/python3 -IS
"""Jobs' private folders. Installed by k2box's scratch role, and called by its Slurm hooks.

Usage: job-scratch create | path | environment | remove | adopt | sweep
The first four take the job from Slurm's environment variables.

Users may make folders in scratch too, under any name. So a job's folder has a marker beside it,
an empty file that only root can have made, and a folder without one is never touched.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
import sys
from collections.abc import Iterator

SETTINGS = "/etc/k2box/scratch.json"
MARKER_PREFIX = ".k2box-"  # k2box.launch.scratch reads the markers too
MARKER = re.compile(rf"{re.escape(MARKER_PREFIX)}job-([0-9]+)")
SQUEUE_DEADLINE_SECONDS = 60


@contextlib.contextmanager
def opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_folder(name: str, parent: int) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def mount_of(descriptor: int) -> str:
    """Unlike st_dev, this also tells a bind mount from the file system around it."""
    with open(f"/proc/self/fdinfo/{descriptor}") as lines:
        return next(line for line in lines if line.startswith("mnt_id:"))


def identity(descriptor: int) -> tuple[int, int]:
    found = os.fstat(descriptor)
    return found.st_dev, found.st_ino


def unlink_or_open(name: str, parent: int, mount: str) -> int | None:
    """Delete a file or link. Open a folder, unless it is another mount."""
    try:
        if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            os.unlink(name, dir_fd=parent)
            return None
        folder = open_folder(name, parent)
    except OSError:
        return None
    if mount_of(folder) == mount:
        return folder
    os.close(folder)
    return None


def remove_tree(root: str, top: str) -> None:
    """Delete what can be deleted, following no link and entering no mount.

    This runs as root in a tree that a user made and may still be changing. So it works through
    descriptors, never paths, and holds just one however deep the tree is.
    """
    with opened(root) as start:
        mount, here = mount_of(start), os.dup(start)
    names = [top]
    above: list[tuple[tuple[int, int], str, list[str]]] = []
    try:
        while names or above:
            if names:
                name = names.pop()
                if (child := unlink_or_open(name, here, mount)) is not None:
                    above.append((identity(here), name, names))
                    os.close(here)
                    here, names = child, os.listdir(child)
                continue
            expected, name, names = above.pop()
            parent = open_folder("..", here)
            os.close(here)
            here = parent
            if identity(here) != expected:
                raise OSError(f"a folder was moved out of {root}/{top} while it was being removed")
            with contextlib.suppress(OSError):
                os.rmdir(name, dir_fd=here)
    finally:
        os.close(here)


def marker_of(root: str, name: str) -> str:
    return f"{root}/{MARKER_PREFIX}{name}"


def is_marked(root: str, name: str) -> bool:
    try:
        found = os.lstat(marker_of(root, name))
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and found.st_uid == os.stat(root).st_uid


def mark(root: str, name: str) -> None:
    os.close(os.open(marker_of(root, name), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o444))


def remove(root: str, name: str) -> None:
    if not is_marked(root, name):
        return
    remove_tree(root, name)
    if os.path.lexists(f"{root}/{name}"):
        raise OSError(f"{root}/{name} is left for the sweeper: it holds a mount, or is in use")
    with contextlib.suppress(FileNotFoundError):  # the epilog and the sweeper may overlap
        os.unlink(marker_of(root, name))


def is_folder_of(uid: int, path: str) -> bool:
    try:
        found = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == uid


def is_job_folder(root: str, name: str, uid: int) -> bool:
    return is_marked(root, name) and is_folder_of(uid, f"{root}/{name}")


def create(root: str, name: str, uid: int, gid: int) -> None:
    # The job's own folder is kept, in case Slurm runs the prolog again while the job runs.
    if not is_job_folder(root, name, uid):
        remove(root, name)
        os.mkdir(f"{root}/{name}", 0o700)  # fails if a user has taken the name
        try:
            mark(root, name)
        except OSError:
            os.rmdir(f"{root}/{name}")
            raise
    with opened(root) as parent:
        folder = open_folder(name, parent)
    try:
        os.fchown(folder, uid, gid)
        os.fchmod(folder, 0o700)
    finally:
        os.close(folder)


def list_jobs(squeue: str, *options: str) -> dict[str, int]:
    """Each job's id, with its user's."""
    import subprocess

    command = [squeue, "--noheader", "--all", "--format=%A %U", *options]
    try:
        # SQUEUE_* variables would filter the list.
        listing = subprocess.check_output(
            command, env={}, text=True, timeout=SQUEUE_DEADLINE_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise OSError(f"nothing was done, since Slurm did not list its jobs: {error}") from None
    return {job: int(uid) for job, uid in map(str.split, listing.splitlines())}


def sweep(root: str, squeue: str) -> None:
    # Folders are listed before jobs, so that a job that starts meanwhile is in neither list.
    named = (match[1] for name in os.listdir(root) if (match := MARKER.fullmatch(name)))
    folders = {job for job in named if is_marked(root, f"job-{job}")}
    for job in sorted(folders - {*list_jobs(squeue, "--states=all")}) if folders else ():
        try:
            remove(root, f"job-{job}")
            print(f"swept {root}/job-{job}")
        except OSError as error:
            print(error, file=sys.stderr)


def adopt(root: str, squeue: str) -> None:
    """Mark the folders of running jobs whose prolog wrote no markers. Print those that are left."""
    names = (name for name in sorted(os.listdir(root)) if re.fullmatch(r"job-[0-9]+", name))
    unmarked = [name for name in names if not is_marked(root, name)]
    here = ("--nodelist=localhost", "--states=running,suspended,completing")
    jobs = list_jobs(squeue, *here) if unmarked else {}
    for name in unmarked:
        uid = jobs.get(name.removeprefix("job-"))
        if uid is not None and is_folder_of(uid, f"{root}/{name}"):
            mark(root, name)
        else:
            print(f"{root}/{name}")


def main(action: str) -> None:
    with open(SETTINGS) as file:
        settings = json.load(file)
    root = settings["path"]
    if action in ("adopt", "sweep"):
        (adopt if action == "adopt" else sweep)(root, settings["squeue"])
        return
    if not os.environ.get("SLURM_JOB_ID", "").isdecimal():
        raise OSError(f"`{action}` works only inside a Slurm job")
    name = f"job-{int(os.environ['SLURM_JOB_ID'])}"
    if action == "create":
        create(root, name, int(os.environ["SLURM_JOB_UID"]), int(os.environ["SLURM_JOB_GID"]))
    elif action == "remove":
        remove(root, name)
    elif action == "path":
        if not is_job_folder(root, name, os.getuid()):
            raise OSError(f"the prolog could not make {root}/{name}: `journalctl -t k2box-prolog`")
        print(f"{root}/{name}")
    elif is_folder_of(os.getuid(), f"{root}/{name}"):  # during an upgrade it has no marker yet
        print(f"export K2BOX_SCRATCH={root}/{name}")
    else:
        print("unset K2BOX_SCRATCH")  # it may have come along from the job that submitted this one


if __name__ == "__main__":
    if " ".join(sys.argv[1:]) not in ("create", "path", "environment", "remove", "adopt", "sweep"):
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except OSError as failure:
        sys.exit(f"job-scratch: {failure}")
