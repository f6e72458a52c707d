"""torch2.8 without k2, whose wheel cannot be had here, and the stage that compiles a checkout.

Its name sorts last, so that its 8 GB of layers come after the tests that need the most disk.
"""

import json
import zipfile

import pytest
from tests.projects import K2BOX, ROOT, run

from k2box.build import gate
from k2box.build.inventory import isolated_run
from k2box.build.k2_own import compile_checkout
from k2box.build.target import choose_target
from k2box.catalog.record import Record
from k2box.engines.flags import mount_flag
from k2box.errors import CheckFailed

EXTENSION = ROOT / "tests/build/extension"

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("partial_image")]


def compiled_for(gpu):
    return compile_checkout(EXTENSION, choose_target(gpu, "torch2.8"))


def test_a_partial_image_is_tested_but_never_tagged(engine, partial_image):
    record = Record.load(partial_image)
    statuses = {check.id: check.status for check in record.checks}
    assert {statuses[name] for name in ("dataloader", "ddp", "libraries", "gpu-code")} == {"pass"}
    assert statuses["swoosh"] == statuses["training"] == "skip"
    assert not record.passed and not engine.inspect(partial_image)["RepoTags"]


@pytest.mark.parametrize(
    ("gpu", "code", "other"), [("a40", "sm_86", "h100"), ("h100", "sm_90", "a40")]
)
def test_a_checkout_is_compiled_for_the_target_alone(gpu, code, other):
    wheel = compiled_for(gpu)
    (library,) = json.loads(run(K2BOX, "audit", wheel, "--gpu", gpu, "--json").stdout)["libraries"]
    assert (library["architectures"], library["ptx"], library["verdict"]) == ([code], [], "native")
    run(K2BOX, "audit", wheel, "--gpu", other, status=1)


def test_the_wheel_is_cached_and_only_k2_gets_a_tag(name, tags):
    compiled_for("a40")
    command = ("build", "--gpu=a40", "--stack=torch2.8", f"--name={name}", "--k2", EXTENSION)
    message = run(K2BOX, *command, status=2).stderr
    assert "holds the package doubler, not k2" in message and "Compiling" not in message
    assert tags() == []


def test_the_stub_lets_a_library_that_links_libcuda_import(engine, partial_image, tmp_path):
    with zipfile.ZipFile(compiled_for("a40")) as wheel:
        wheel.extractall(tmp_path)
    tmp_path.chmod(0o755)

    def import_it(*flags):
        script = "import torch, doubler; print(doubler.twice(torch.ones(1)).item())"
        place = (mount_flag(tmp_path, read_only=True), f"--workdir={tmp_path}")
        return engine.call(
            *isolated_run(engine), *place, *flags, partial_image, "python", "-c", script
        )

    with pytest.raises(CheckFailed, match=r"libcuda\.so\.1: cannot open"):
        import_it()
    assert import_it(*gate.stub_flags()) == "2.0"
