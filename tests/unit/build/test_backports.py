import hashlib
import json
import sys
from dataclasses import replace

import pytest
from tests.projects import ROOT, edit, run

from k2box.build.plan import plan_image
from k2box.build.target import choose_target
from k2box.catalog import load_catalog
from k2box.errors import K2boxError

STEP = ROOT / "images/steps/apply_backports.py"
ORIGINAL = "a = 1\nb = 2\nc = 3\nd = 4\n"


def apply(folder, sha256, status=0):
    (folder / "m.py").write_text(ORIGINAL)
    common = {"file": "m.py", "sha256": sha256}
    backports = {
        "upper": {**common, "lines": [1, 1], "text": "a = 0\na += 5\n"},
        "lower": {**common, "lines": [3, 4], "text": "c = d = 6\n"},
    }
    (folder / "backports.json").write_text(json.dumps(backports))
    return run(sys.executable, STEP, folder / "backports.json", folder, status=status)


def test_two_backports_to_one_file_count_its_original_lines(tmp_path):
    done = apply(tmp_path, hashlib.sha256(ORIGINAL.encode()).hexdigest())
    assert (tmp_path / "m.py").read_text() == "a = 0\na += 5\nb = 2\nc = d = 6\n"
    assert set(done.stdout.splitlines()) == {str(tmp_path / "m.py")}


def test_another_file_than_the_expected_one_is_refused(tmp_path):
    done = apply(tmp_path, "0" * 64, status=1)
    assert "the backport upper was written for another m.py" in done.stderr
    assert (tmp_path / "m.py").read_text() == ORIGINAL


def test_a_backport_goes_only_into_the_version_that_it_names():
    target = choose_target("a40")
    assert "k2-labels-version" in plan_image(target, target.locked_k2).manifest.backports
    own = plan_image(target, replace(target.locked_k2, kind="local", version="1.24.4"))
    applied = json.loads(own.recipe.layers["k2box"]["backports.json"].data)
    assert set(applied) == set(own.manifest.backports)
    assert {backport["package"] for backport in applied.values()} == {"torch"}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("lines = [429, 429]", "lines = [429]", "must be the first and the last line"),
        ('file = "k2/fsa.py"', 'file = "../k2/fsa.py"', "cannot be '../k2/fsa.py'"),
        ('package = "k2==1.23.4"', 'package = "k2"', 'Write it like "k2==1.23.4"'),
    ],
)
def test_a_backport_that_is_declared_wrongly(project, old, new, complaint):
    edit(project / "images/stacks.toml", old, new)
    with pytest.raises(K2boxError, match=complaint):
        load_catalog(project)
