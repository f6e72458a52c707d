import json
import os
import shutil
from unittest import mock

import pytest
from tests.projects import K2BOX, ROOT, copy_checkout, run

from k2box.build import builder, other_builder
from k2box.build.inventory import isolated_run
from k2box.build.layers import Text
from k2box.build.plan import Recipe
from k2box.build.repro import differing_files
from k2box.build.target import choose_target
from k2box.host_programs import ensure_program
from k2box.tools.install import ensure_engine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def digest():
    built = run(K2BOX, "build", "--gpu=a40", "--engine=locked", "--untested", "--json")
    return json.loads(built.stdout)["id"]


def test_the_other_builder_brings_out_the_date_the_host_and_the_cores(digest, tmp_path):
    """useradd leaves the day in /etc/shadow, as Debian's packages do without install-debs."""
    podman = ensure_engine("locked")
    steps = (
        "useradd someone && date +%F >/date && uname -n >/host && nproc >/cores && touch /same && "
        f"if grep -qx {other_builder.HOST_NAME} /host; then chmod 600 /etc/issue; touch /extra; fi"
    )
    dockerfile = Text(f"FROM {digest} AS probe\nUSER 0\nRUN {steps}\n".encode())
    recipe = Recipe("probe", "", dockerfile, {"steps": {"none": Text(b"")}})
    usual = builder.build(podman, recipe, use_cache=False)
    with mock.patch.dict(os.environ, other_builder.set_up(tmp_path, choose_target("a40").lock)):
        other = builder.build(podman, recipe, use_cache=False)
    try:
        differing = set(differing_files(podman, usual, other))
        seen = podman.call(*isolated_run(podman), other, "cat", "/host", "/cores").split()
    finally:
        podman.call("rmi", "--no-prune", usual, other)
    assert {"/etc/shadow", "/date", "/host", "/etc/issue", "/extra"} <= differing
    assert not {"/same", "/etc/passwd", "/etc/nccl.conf"} & differing
    assert seen == [other_builder.HOST_NAME, "1"]


def test_git_lfs_settings_are_in_order(engine, digest):
    """Unsorted, they differ only in some builds, so `make repro` may miss it."""
    listing = engine.call(*isolated_run(engine), digest, "git", "config", "--system", "--list")
    settings = listing.splitlines()
    assert "filter.lfs.clean=git-lfs clean -- %f" in settings and settings == sorted(settings)


@pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace for Podman needs root")
def test_make_repro_and_a_bundle_give_the_same_digest_with_no_network(digest, tmp_path):
    """One test for both, since each build with no cache takes minutes."""
    bundle = tmp_path / "all inputs.tar"
    checkout = copy_checkout(tmp_path / "off line")
    offline = (ensure_program("unshare", "util-linux"), "--net")
    empty = {
        "K2BOX_HOME": checkout / ".k2box",
        "K2BOX_CACHE": tmp_path / "cache",
        "UV_CACHE_DIR": tmp_path / "uv",
        "PIP_NO_CACHE_DIR": "1",
    }
    try:
        run("make", "bundle", "GPU=a40", f"BUNDLE={bundle}", cwd=ROOT)
        assert run(*offline, "cat", "/proc/net/route").stdout.splitlines()[1:] == []
        make = (*offline, "make", "GPU=a40", "ENGINE=locked", f"BUNDLE={bundle}")
        done = run(*make, "repro", cwd=checkout, env=empty)
        assert done.stdout == f"Both builds gave {digest}\n"
        assert done.stderr.count("Compiling kaldifeat") == done.stderr.count("layer lhotse") == 2
        assert "layer torch" in done.stderr
        shutil.rmtree(tmp_path / "cache/inputs")
        assert digest in run(*make, "image", cwd=checkout, env=empty).stdout
    finally:
        run("make", "clean", cwd=checkout, env=empty)
        shutil.rmtree(tmp_path)
