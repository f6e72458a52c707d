"""Solves a set of conda-forge packages."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import rattler
from rattler import exceptions
from rattler.networking import AddHeadersMiddleware

from k2box.errors import K2boxError
from k2box.lock.conda_settings import channel_url
from k2box.lock.mirror_login import index_cache, split_login
from k2box.lock.model import LockedFile

# The oldest host that the tools must run on is one of the Enterprise Linux 8 family.
_HOST = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_PLATFORMS = (rattler.Subdir("linux-64"), rattler.Subdir("noarch"))


def resolve_conda(request: Sequence[str], keep: Iterable[LockedFile]) -> list[LockedFile]:
    """Solve the request, staying with the files in `keep` where they still fit."""
    try:
        records = asyncio.run(_solve(request, {file.file: file.name for file in keep}))
    except (
        exceptions.SolverError,
        exceptions.GatewayError,
        exceptions.InvalidMatchSpecError,
    ) as error:
        raise K2boxError(
            f"cannot solve the conda-forge packages {', '.join(request)}",
            str(error),
            "Check the names, and the mirror (K2BOX_CONDA_MIRROR chooses another).",
        ) from None
    return [_locked(record) for record in records]


async def _solve(request: Sequence[str], keep: dict[str, str]) -> list[rattler.RepoDataRecord]:
    url, login = split_login(channel_url())  # rattler writes the address into its cache
    client = _client_with_login(url, *login) if login else None
    gateway = rattler.Gateway(cache_dir=index_cache("conda-index"), client=client)
    channels = [rattler.Channel(url)]
    known = await gateway.query(channels, _PLATFORMS, list(keep.values()), recursive=False)
    return await rattler.solve(
        channels,
        request,
        gateway=gateway,
        platforms=_PLATFORMS,
        locked_packages=[record for found in known for record in found if _path(record) in keep],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in _HOST.items()
        ],
    )


def _client_with_login(url: str, user: str, password: str) -> rattler.Client:
    header = {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}
    mirror = urlsplit(url).hostname
    return rattler.Client(
        [AddHeadersMiddleware(lambda host, _: header if host.strip("[]") == mirror else None)]
    )


def _path(record: rattler.RepoDataRecord) -> str:
    return f"{record.subdir}/{record.file_name}"


def _locked(record: rattler.RepoDataRecord) -> LockedFile:
    if record.sha256 is None:
        raise K2boxError(f"the conda mirror gives no sha256 for {record.file_name}")
    return LockedFile(
        kind="conda",
        name=record.name.normalized,
        version=str(record.version),
        file=_path(record),
        sha256=record.sha256.hex(),
        size=record.size or 0,
    )
