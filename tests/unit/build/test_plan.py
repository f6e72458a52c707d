import json
import shutil
from collections import namedtuple
from dataclasses import replace

import pytest
from tests.projects import ROOT

from k2box.build import context, disk, layers
from k2box.build.plan import Extras, plan_image
from k2box.build.target import choose_target
from k2box.catalog import load_catalog
from k2box.errors import K2boxError
from k2box.lock.model import Section


def plan(gpu="a40", stack=None, project=None):
    target = choose_target(gpu, stack, project)
    return plan_image(target, target.locked_k2)


def changed_layers(one, other):
    keys = dict(one.recipe.layer_keys())
    return [name for name, key in other.recipe.layer_keys() if keys.get(name) != key]


def test_gpus_share_all_but_the_last_layer():
    assert changed_layers(plan("a40"), plan("a100")) == ["gpu"]


def test_a_lhotse_bump_leaves_torch_alone():
    target = choose_target("a40")
    wheels = [replace(f, sha256="1" * 64) if f.name == "lhotse" else f for f in target.wheels]
    bumped = replace(target, lock={**target.lock, ("wheels", "torch1.13"): Section.of([], wheels)})
    assert changed_layers(plan(), plan_image(bumped, target.locked_k2)) == [
        "lhotse",
        "k2box",
        "gpu",
    ]


def test_docs_tests_line_ends_and_leftovers_change_no_input(project):
    (project / "README.md").write_text("other words")
    (project / "images/steps/install-wheels~").write_text("an editor's backup")
    for path in (project / "images").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
            path.chmod(0o600)
    assert plan(project=project).recipe.key == plan(project=ROOT).recipe.key


@pytest.mark.parametrize("stack", load_catalog().stacks)
def test_every_wheel_is_in_one_layer(stack):
    planned = plan("a40", stack)
    installed = [file for file in planned.recipe.files if file.kind in ("pypi", "url")]
    assert sorted(file.name for file in installed) == sorted(
        file.name for file in planned.packages["python"]
    )


@pytest.mark.parametrize(
    ("gpu", "stack", "settings"),
    [
        ("a40", None, "NCCL_P2P_LEVEL=NVL\n"),
        ("a100", None, ""),
        ("h100", "torch2.7", "NCCL_CUMEM_HOST_ENABLE=0\n"),
    ],
)
def test_nccl_defaults(gpu, stack, settings):
    assert plan(gpu, stack).recipe.layers["gpu"]["etc/nccl.conf"].data.decode() == settings


def test_manifest():
    manifest = json.loads(plan("b200").recipe.layers["gpu"]["etc/k2box/manifest.json"].data)
    assert (manifest["stack"], manifest["min_driver"]) == ("torch2.8", "570.26")


def test_variants_get_tags_of_their_own():
    target = choose_target("a40")
    own = replace(target.locked_k2, kind="local", sha256="ab" * 32)
    manifest = plan_image(target, own, Extras("fairseq", [], [])).manifest
    assert manifest.moving_tag == "a40-fairseq-k2-abababab"
    assert plan().manifest.immutable_tag("sha256:" + "c" * 64) == "a40-torch1.13-cccccccccccc"


def test_staged_modes_come_from_the_content(tmp_path):
    context.stage(tmp_path / "c", {"l": {"a/s": layers.Text(b"#!/bin/sh"), "t": layers.Text(b"")}})
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "c").rglob("*")}
    assert modes == {"l": 0o755, "a": 0o755, "s": 0o755, "t": 0o644}


def test_needs_on_one_disk_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(3e9))
    needs = [disk.Need("downloads", tmp_path / "new", 2e9), disk.Need("layers", tmp_path, 2e9)]
    disk.check_needs(needs[:1])
    with pytest.raises(K2boxError, match=r"4\.00 GB is needed, and 3\.00 GB is free"):
        disk.check_needs(needs)
