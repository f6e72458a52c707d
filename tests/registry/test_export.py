import json
import os
import shutil

from tests.registry.tiny_images import GREETING


def test_an_exported_file_works_as_the_image_at_another_site(builder, user, old, engine):
    builder.has_tested(old)
    folder = builder.home / "it's $here"
    folder.mkdir()
    builder.k2box("export", old.tag, "-o", f"{folder.name}/k2box a40.sif")
    assert not engine.call("ps", "--all", "--quiet", "--filter", f"ancestor={old.tag}")
    assert not list(folder.glob(".k2box*"))

    shutil.copy(folder / "k2box a40.sif", user.home)
    assert "k2box a40.sif.json" in user.k2box("pull", "k2box a40.sif", status=1).stderr
    assert not user.json("pull", "k2box a40.sif", "--allow-untested")["tested"]

    sidecar = shutil.copy(folder / "k2box a40.sif.json", user.home)
    opened = user.json("pull", "k2box a40.sif")
    assert opened["tested"] and opened["path"] == str(user.home / "k2box a40.sif")
    with open(sidecar) as stream:
        assert json.load(stream)["record"] == json.loads(old.record().to_json())
    script = 'cat /version; echo "$GREETING"; [ ! -e /.dockerenv ]'
    started = user.run("apptainer", "exec", opened["path"], "sh", "-c", script)
    assert started.stdout.splitlines() == ["old", GREETING]

    os.truncate(opened["path"], os.path.getsize(opened["path"]) - 1)
    assert "cut short" in user.k2box("pull", opened["path"], status=1).stderr


def test_export_from_a_registry_loses_no_file(user, relay, old, new, large_layer):
    user.k2box("pull", f"{relay.name}:a40")
    path = user.k2box("export", f"{relay.name}:a40").stdout
    assert path == str(user.home / f"k2box-{old.immutable_tag}.sif")
    assert relay.downloads_of(large_layer) == 1
    assert "already" in user.k2box("export", f"{relay.name}:a40").stderr

    replacement = ("export", f"{relay.name}:{new.immutable_tag}", "-o", path)
    assert "--force" in user.k2box(*replacement, status=2).stderr
    assert user.version_in(path) == "old"
    user.k2box(*replacement, "--force")
    assert user.version_in(user.k2box("pull", path).stdout) == "new"


def test_export_refuses_an_untested_image_and_an_unknown_format(user, old):
    assert "is untested" in user.k2box("export", old.tag, status=1).stderr
    assert "*.sif" in user.k2box("export", old.tag, "-o", "image.tar", status=2).stderr
    assert not list(user.home.glob("*.sif*"))


def test_a_local_tag_is_converted_once_too(user, old):
    user.has_tested(old)
    first, second = (user.json("pull", old.tag) for _ in range(2))
    assert (first["digest"], first["changed"], second["changed"]) == (old.id, True, False)
    assert user.version_in(second["path"]) == "old"
