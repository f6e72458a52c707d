"""A registry's certificates, read from the folders that the engines use."""

from __future__ import annotations

import ipaddress
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from k2box.errors import K2boxError
from k2box.files import parse_json_object, read_text, read_toml

INSECURE_VARIABLE = "K2BOX_INSECURE_REGISTRIES"


def certificate_folders(registry: str) -> list[Path]:
    roots = (
        Path.home() / ".config/containers",
        Path.home() / ".config/docker",
        Path("/etc/containers"),
        Path("/etc/docker"),
    )
    folders = (root / "certs.d" / registry for root in roots)
    return [folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)]


def context_for(registry: str, verify: bool) -> ssl.SSLContext:
    """Trusts the system's authorities and each *.crt, and presents a *.cert with its *.key."""
    context = ssl.create_default_context()
    # Python 3.13 turned this on. It refuses home-made authorities that the engines accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    for folder in certificate_folders(registry):
        for file in sorted(folder.iterdir()):
            try:
                if file.suffix == ".crt":
                    lines = read_text(file).encode("ascii", "ignore").decode()
                    context.load_verify_locations(cadata=lines)
                elif file.suffix == ".cert":
                    context.load_cert_chain(file, file.with_suffix(".key"))
            except (OSError, ValueError) as error:
                raise K2boxError(
                    f"cannot use the certificate {file}", f"{error}. Replace it with a PEM file."
                ) from None
    return context


def is_loopback(host_and_port: str) -> bool:
    return _host(host_and_port) == "localhost" or any(
        _is_within(host_and_port, network) for network in ("127.0.0.0/8", "::1/128")
    )


def is_declared_insecure(registry: str) -> bool:
    return any(
        entry.lower() == registry or _is_within(registry, entry) for entry in _insecure_entries()
    )


def _insecure_entries() -> Iterator[str]:
    yield from os.environ.get(INSECURE_VARIABLE, "").replace(",", " ").split()

    daemon = Path("/etc/docker/daemon.json")
    if os.access(daemon, os.R_OK) and (text := read_text(daemon).strip()):
        for entry in parse_json_object(text, daemon).get("insecure-registries") or ():
            yield str(entry).rpartition("://")[2]

    for root in (Path("/etc/containers"), Path.home() / ".config/containers"):
        drop_ins = root / "registries.conf.d"
        files = sorted(drop_ins.glob("*.conf")) if os.access(drop_ins, os.R_OK) else []
        for file in (root / "registries.conf", *files):
            # Distributions ship long lists of aliases here, which are slow to parse.
            if os.access(file, os.R_OK) and "insecure" in read_text(file):
                for entry in read_toml(file).get("registry", ()):
                    if isinstance(entry, dict) and entry.get("insecure") is True:
                        yield str(entry.get("location") or entry.get("prefix"))


def _host(host_and_port: str) -> str:
    return urlsplit(f"//{host_and_port}").hostname or ""


def _is_within(host_and_port: str, network: str) -> bool:
    try:
        address = ipaddress.ip_address(_host(host_and_port))
        return "/" in network and address in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
