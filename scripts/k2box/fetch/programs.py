"""One program, taken out of a locked Debian or conda package."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from k2box import paths
from k2box.fetch import path_of, store
from k2box.files import replacing
from k2box.lock.model import LockedFile


@dataclass(frozen=True)
class Program:
    package: LockedFile
    member: str

    @property
    def sha256(self) -> str:
        return self.package.sha256


def extracted(program: Program) -> Path:
    path = paths.cache_dir() / "programs" / program.sha256 / Path(program.member).name
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(_read_member(path_of(program.package), program.member))
            temporary.chmod(0o755)
    return path


def _read_member(package: Path, member: str) -> bytes:
    if package.suffix == ".deb":
        from debian.debfile import DebFile

        with DebFile(package) as archive:
            # Debian 13 keeps everything under /usr.
            name = member if archive.data.has_file(member) else f"usr/{member}"
            return archive.data.get_content(name) or b""

    from rattler.package_streaming import extract

    with store.workspace() as folder:
        extract(package, folder)
        return (folder / member).read_bytes()
