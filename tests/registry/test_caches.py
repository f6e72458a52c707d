"""The site cache, and pruning, with real images."""

import os
import stat
import sys

import pytest

HOLDER = """
import sys
from pathlib import Path
from k2box.cache.pull import fetch
print(fetch(sys.argv[1], site_cache=Path(sys.argv[2])).path, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def site(tmp_path, user, builder):
    folder = tmp_path / "site"
    for someone in (user, builder):
        (someone.home / "site.toml").write_text(f'format = 1\nsite_cache = "{folder}"\n')
    return folder


def removed(report):
    return [row["digest"] for row in report["removed"]]


def test_users_start_the_admins_conversion(user, builder, site, relay, large_layer):
    name = f"{relay.name}:a40"
    filled = builder.json("pull", "--site", name, umask=0o077)
    assert filled["changed"] and filled["path"].startswith(str(site))
    assert not builder.json("pull", "--site-cache", site, name)["changed"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (site, *site.rglob("*"))}
    assert modes.pop("holds") == 0o1733 and set(modes.values()) == {0o755, 0o644}

    relay.interfere = lambda request: not request.reply(503)
    assert user.k2box("pull", filled["image"]).stdout == filled["path"]
    assert user.cached_files() == [] and relay.downloads_of(large_layer) == 1


def test_a_site_cache_that_others_can_write_is_not_used(user, builder, site, relay):
    name = f"{relay.name}:a40"
    builder.k2box("pull", "--site", name)
    site.chmod(0o777)
    pulled = user.k2box("pull", name)
    assert pulled.stdout.startswith(str(user.cache))
    assert f"other users can write to {site}" in pulled.stderr
    assert (
        "cannot write to the site cache" in builder.k2box("pull", "--site", name, status=2).stderr
    )


def test_prune_removes_what_a_tag_has_left_behind(user, relay, shelf, published):
    name, (old, new) = f"{relay.name}:a40", (push["digest"] for push in published)
    user.k2box("pull", name)
    shelf.set_tag("a40", shelf.manifest(new))
    user.k2box("pull", name)

    assert "would go" in user.k2box("prune", "--dry-run").stdout
    assert "nothing was removed" in user.k2box("prune", "--keep", f"{name}0", status=2).stderr
    assert removed(user.json("prune")) == [old]
    assert removed(user.json("prune", "--all", "--keep", name)) == []
    assert removed(user.json("prune", "--all")) == [new]
    assert not [path for path in user.cache.rglob("*") if not path.is_dir()]


def test_the_admins_prune_spares_an_image_while_a_user_holds_it(user, builder, site, relay):
    filled = builder.json("pull", "--site", f"{relay.name}:a40")
    with user.start(sys.executable, "-c", HOLDER, f"{relay.name}:a40", site) as job:
        assert job.stdout.readline().strip() == filled["path"]
        (kept,) = builder.json("prune", "--site", "--all")["kept"]
        assert f"in use by process {job.pid} " in kept["reason"]
        job.kill()
    assert removed(builder.json("prune", "--site", "--all")) == [filled["digest"]]


def test_prune_spares_an_image_that_apptainer_runs_by_itself(user, relay):
    path = user.k2box("pull", f"{relay.name}:a40").stdout
    with user.start("apptainer", "exec", path, "sh", "-c", "echo started; cat") as container:
        assert container.stdout.readline() == "started\n"
        assert removed(user.json("prune", "--all")) == []
    assert os.path.exists(path)
