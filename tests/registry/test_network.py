"""Downloads through a network that misbehaves."""

import threading

import pytest
from tests.registry.loopback import serving

from k2box import retries
from k2box.cache.pull import resolve
from k2box.errors import CheckFailed
from k2box.registry import session
from k2box.registry.reference import Reference
from k2box.registry.remote import look_up
from k2box.registry.repository import Descriptor, Repository, digest_of


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(retries, "PAUSES_SECONDS", (0, 0))


@pytest.fixture
def repository(relay):
    return Repository(Reference.parse(relay.name))


@pytest.fixture
def blob(shelf):
    return Descriptor.from_table(shelf.manifest("a40").table().rows("layers")[0])


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_broken_download_is_resumed(relay, repository, blob, honours_range):
    ranges = []

    def break_off_twice(request):
        ranges.append(request.headers.get("Range"))
        if not honours_range:
            del request.headers["Range"]
        status, content, headers = relay.forward(request)
        request.reply(status, content[:100_000] if len(ranges) < 3 else content, headers)
        return True

    relay.interfere = break_off_twice
    assert digest_of(repository.read(blob)) == blob.digest
    assert ranges[:2] == [None, "bytes=100000-"] and len(ranges) == 3


def test_a_busy_registry_is_asked_again_but_not_for_ever(relay, repository, published):
    relay.interfere = lambda request: len(relay.requests) < 3 and not request.reply(503)
    assert repository.resolve("a40") == published[0]["digest"]
    relay.interfere = lambda request: not request.reply(429)
    with pytest.raises(CheckFailed, match="answered 429"):
        repository.resolve("a40")


def test_changed_bytes_are_noticed(relay, repository, blob, published):
    def change_the_last_byte(request):
        status, content, headers = relay.forward(request)
        request.reply(status, content[:-1] + b"?", headers)
        return True

    relay.interfere = change_the_last_byte
    with pytest.raises(CheckFailed, match="has another digest"):
        repository.read(blob)
    with pytest.raises(CheckFailed, match="has another digest"):
        look_up(repository, published[0]["digest"])


def test_a_web_page_is_not_taken_for_a_manifest(relay, repository):
    page = {"Content-Type": "text/html"}
    relay.interfere = lambda request: not request.reply(200, b"<html>Log in</html>", page)
    with pytest.raises(CheckFailed, match="text/html, and not a manifest"):
        repository.resolve("a40")


def test_the_login_does_not_follow_a_redirect_to_storage(
    relay, repository, blob, shared_registry, tmp_path, monkeypatch
):
    (tmp_path / "auth.json").write_text(
        f'{{"auths": {{"{repository.reference.registry}": {{"auth": "YTpi"}}}}}}'
    )
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    seen_by_storage = []

    def storage(request):
        seen_by_storage.append(request.headers.get("Authorization"))
        request.reply(200, shared_registry.blob_file(blob.digest).read_bytes())

    def redirect(request):
        if request.headers.get("Authorization") == "Basic YTpi":
            request.reply(307, headers={"Location": f"http://{storage_host}/blob"})
        else:
            request.reply(401, headers={"WWW-Authenticate": 'Basic realm="tests"'})
        return True

    relay.interfere = redirect
    with serving(storage) as storage_host:
        assert digest_of(repository.read(blob)) == blob.digest
    assert seen_by_storage == [None]


def test_a_silent_registry_stops_a_moving_tag_and_names_the_cached_image(user, relay, monkeypatch):
    cached = user.json("pull", f"{relay.name}:a40")["image"]
    monkeypatch.setenv("K2BOX_CACHE", str(user.cache))
    monkeypatch.setattr(session, "_TIMEOUT_SECONDS", 0.2)
    done = threading.Event()
    relay.interfere = lambda request: done.wait(30)
    try:
        with pytest.raises(CheckFailed, match="cannot reach the registry") as raised:
            resolve(f"{relay.name}:a40")
        assert raised.value.details[-1] == resolve(cached).name == cached
    finally:
        done.set()
