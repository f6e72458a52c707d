"""Image names, as Docker and Podman write them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from k2box.console import redact
from k2box.errors import K2boxError

FORMS = ("sif", "sqsh")
DIGEST = r"sha256:[0-9a-f]{64}"
DOCKER_HUB = "docker.io"
_MAX_LENGTH = 512
_HOST = r"(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::(?P<port>[0-9]{1,5}))?"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"


def form_of(file_name: str) -> str | None:
    return next((form for form in FORMS if file_name.lower().endswith(f".{form}")), None)


def is_image_file(text: str) -> bool:
    file = text.partition("@sha256:")[0]
    return text.startswith(("/", ".")) or form_of(file) is not None


@dataclass(frozen=True)
class Reference:
    registry: str  # host[:port], or empty for an image in a local engine
    repository: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> Reference:
        def invalid(why: str) -> K2boxError:
            return K2boxError(
                f"{redact(text)[:200]!r} is not an image name",
                f"{why}.",
                "Write it like registry.example.org/speech/k2box:a40, k2box:a40 or ./k2box.sif",
            )

        if redact(text) != text and "@" in text.partition("@sha256:")[0]:
            raise invalid("Leave out the login, and give it to `docker login` or `podman login`")
        if len(text) > _MAX_LENGTH:
            raise invalid(f"The limit is {_MAX_LENGTH} characters")
        name, at, digest = text.strip().removeprefix("docker://").partition("@")
        if "://" in name:
            raise invalid(f"Leave out {name.partition('://')[0]}://")
        if at and not re.fullmatch(DIGEST, digest):
            raise invalid("After @ come sha256: and 64 hexadecimal digits in lower case")

        registry = ""
        first, slash, rest = name.partition("/")
        if slash and first == "localhost":  # Podman's prefix for what it built itself
            name = rest
        elif slash and ("." in first or ":" in first):
            registry, name = first.lower(), rest
            host = re.fullmatch(_HOST, registry)
            if not host or not 0 < int(host["port"] or 443) < 1 << 16:
                raise invalid(f"{first!r} is not a host name with an optional port")

        repository, colon, tag = name.partition(":")
        if not all(re.fullmatch(_COMPONENT, part) for part in repository.split("/")):
            raise invalid("A repository is lower-case letters and digits, joined by . _ - or /")
        if colon and not re.fullmatch(_TAG, tag):
            raise invalid("A tag is up to 128 letters, digits, dots, dashes and underscores")
        if registry == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(registry, repository, tag or ("" if digest else "latest"), digest)

    def __str__(self) -> str:
        parts = (self.name, self.tag and f":{self.tag}", self.digest and f"@{self.digest}")
        return "".join(parts)

    @property
    def name(self) -> str:
        """Without tag or digest."""
        return f"{self.registry}/{self.repository}" if self.registry else self.repository

    def tagged(self, tag: str) -> Reference:
        return replace(self, tag=tag, digest="")

    def pinned(self, digest: str) -> Reference:
        return replace(self, tag="", digest=digest)
