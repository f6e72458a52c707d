"""The upload that reads Podman's storage, and the cases that it leaves to `podman push`."""

import errno
import gzip
import shutil
from dataclasses import replace

import pytest

from k2box.registry import podman_upload, upload
from k2box.registry.podman_store import stored_image
from k2box.registry.reference import Reference
from k2box.registry.remote import look_up
from k2box.registry.repository import Descriptor, Repository, digest_of
from k2box.registry.transfer import engine_push


@pytest.fixture(autouse=True)
def cache(engine, tmp_path, monkeypatch):
    if engine.name != "podman":
        pytest.skip("the engine is not Podman")
    monkeypatch.setenv("K2BOX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def send(engine, registry, capsys):
    """Pushes, requires that the very image has arrived, and gives what k2box said."""

    def sent(image, name="k2box"):
        repository = Repository(Reference.parse(f"{registry.host}/{name}"))
        repository.resolve("a40")  # shows whether the registry speaks TLS
        engine_push(engine, image.id, repository, "a40")
        published = look_up(repository, "a40")
        blobs = published.document.table().values["layers"]
        contents = (repository.read(Descriptor("", b["digest"], b["size"])) for b in blobs)
        assert published.config.digest == image.id
        assert [digest_of(gzip.decompress(content)) for content in contents] == (
            engine.inspect(image.id)["RootFS"]["Layers"]
        )
        return capsys.readouterr().err

    return sent


def test_a_layer_that_has_arrived_is_not_compressed_again(send, old, new):
    assert send(old).count("  layer ") == 2
    assert send(new).count("  layer ") == 1
    assert send(new, "elsewhere").count("  layer ") == 2


def test_damaged_notes_cost_no_upload(send, old, cache):
    send(old)
    for note, damage in zip(cache.glob("compressed-layers-v1/*"), (b"", b"\xff sha256:")):
        note.write_bytes(damage)
    assert send(old).count("there already") == 2


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda layer: (layer.folder / "version").write_text("new\n"), "do not give the layer's"),
        (lambda layer: (layer.folder / "version").unlink(), "No such file"),
        (lambda layer: layer.listing.write_bytes(gzip.compress(b"{}")), "cannot be read"),
        (lambda layer: layer.listing.write_bytes(b"another format"), "cannot be read"),
    ],
    ids=["changed file", "missing file", "other entries", "other listing"],
)
def test_a_store_of_another_layout_is_left_to_podman(
    engine, send, old, tmp_path, monkeypatch, damage, reason
):
    config, (base, top) = stored_image(engine, old.id)
    copy = replace(top, folder=tmp_path / "files", listing=tmp_path / "listing")
    shutil.copytree(top.folder, copy.folder)
    shutil.copy(top.listing, copy.listing)
    damage(copy)
    monkeypatch.setattr(podman_upload, "stored_image", lambda *_: (config, [base, copy]))
    said = send(old)
    assert "leaving the upload to `podman push`" in said and reason in said


def test_a_full_cache_leaves_it_to_podman(send, old, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(upload.tempfile, "TemporaryFile", full)
    assert "`podman push`: [Errno 28] No space left" in send(old)
