"""Finds the Debian mirror to use. The project itself names none."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from pathlib import Path

from k2box.errors import K2boxError

_APT_TEMPLATES = Path("/usr/share/python-apt/templates/Debian.info")


@functools.cache
def debian_mirror() -> str:
    mirror = os.environ.get("K2BOX_DEBIAN_MIRROR") or _from_apt_sources() or _from_apt_templates()
    if not mirror:
        raise K2boxError(
            "no Debian mirror is known on this host",
            "Name one: export K2BOX_DEBIAN_MIRROR=http://mirror.example.org/debian",
        )
    return mirror.rstrip("/")


def _from_apt_sources() -> str | None:
    """The source of a Debian host's own suite. It is known before any `apt-get update`."""
    release = Path("/etc/os-release").read_text()
    codename = re.search(r"^VERSION_CODENAME=(\w+)", release, re.MULTILINE)
    if not codename or not re.search(r"^ID=debian$", release, re.MULTILINE):
        return None
    targets = subprocess.run(
        [
            *("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"),
            *("Identifier: Packages", "Component: main", f"Release: {codename[1]}"),
        ],
        capture_output=True,
        text=True,
    ).stdout.split()
    # Vendors' repositories use Debian's suite names too, and a few its component's name.
    return min(targets, key=lambda uri: not uri.rstrip("/").endswith("/debian"), default=None)


def _from_apt_templates() -> str | None:
    """Ubuntu's sources hold no Debian mirror, but its python-apt-common knows Debian's own."""
    text = _APT_TEMPLATES.read_text() if _APT_TEMPLATES.exists() else ""
    default = re.search(r"^BaseURI: (http\S+/debian)/?$", text, re.MULTILINE)
    return default[1] if default else None
