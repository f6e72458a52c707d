"""Moving layers between a registry and Docker or Podman."""

from __future__ import annotations

import subprocess

from k2box.console import say
from k2box.engines import Engine
from k2box.errors import CheckFailed
from k2box.registry import tls
from k2box.registry.docker_upload import upload_from_docker
from k2box.registry.podman_store import UnreadableStore
from k2box.registry.podman_upload import upload_from_podman
from k2box.registry.reference import Reference
from k2box.registry.repository import Repository

_STDERR = 2


def engine_push(engine: Engine, image_id: str, repository: Repository, tag: str) -> None:
    """Push by id, so that a build which moves the local tag meanwhile changes nothing."""
    target = str(repository.reference.tagged(tag))
    if engine.name == "podman":
        try:
            upload_from_podman(engine, image_id, repository, tag)
        except (UnreadableStore, OSError) as reason:  # Podman needs no room in the cache
            say(f"leaving the upload to `podman push`: {reason}")
            options = (*_podman_compression(engine), *_podman_tls_options(repository))
            _transfer(engine, "push", *options, image_id, f"docker://{target}")
    elif _has_classic_store(engine):
        upload_from_docker(engine, image_id, repository, tag)
    else:
        _docker_push(engine, image_id, target)


def _podman_compression(engine: Engine) -> list[str]:
    """gzip, because enroot and older Dockers fail on zstd. Debian 12's Podman has no levels."""
    has_levels = "--compression-level" in engine.call("push", "--help")
    return ["--compression-format=gzip", *(["--compression-level=1"] if has_levels else [])]


def _has_classic_store(engine: Engine) -> bool:
    """The containerd store holds compressed layers, and an id there covers those very bytes."""
    return "containerd" not in engine.call("info", "--format", "{{.DriverStatus}}")


def _docker_push(engine: Engine, image_id: str, target: str) -> None:
    tags = (engine.inspect(image_id) or {}).get("RepoTags")
    engine.call("tag", image_id, target)
    try:
        _transfer(engine, "push", target)
    finally:
        if tags and target not in tags:  # removing its only tag would remove the image
            engine.call("rmi", target)


def engine_pull(engine: Engine, pinned: Reference) -> None:
    options: tuple[str, ...] = ()
    if engine.name == "podman":
        repository = Repository(pinned, engine=engine.name)
        repository.resolve(pinned.digest)  # shows whether the registry speaks TLS
        options = _podman_tls_options(repository)
    _transfer(engine, "pull", *options, str(pinned))


def _podman_tls_options(repository: Repository) -> tuple[str, ...]:
    if not repository.session.verifies_tls:
        return ("--tls-verify=false",)
    folders = tls.certificate_folders(repository.reference.registry)
    return (f"--cert-dir={folders[0]}",) if folders else ()


def _transfer(engine: Engine, verb: str, *arguments: str) -> None:
    command = [engine.executable, verb, *arguments]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=_STDERR).returncode:
        advice = ["Its own message is above. Try again: layers that arrived are not sent twice."]
        if engine.name == "docker":
            advice.append("Docker's daemon reads a private authority from /etc/docker/certs.d.")
        raise CheckFailed(f"`{engine.name} {verb}` failed", *advice)
