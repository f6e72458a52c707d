import subprocess

import pytest

from k2box.checks.result import FAIL, PASS, SKIP, WARN
from k2box.checks.script import import_folders, judge_script

CALL = "torch.set_num_interop_threads(1)\n"
MAIN = 'if __name__ == "__main__":\n    '


@pytest.fixture
def judge(tmp_path):
    def write_and_judge(files, torch="2.8.0", roots=()):
        for name, text in files.items():
            file = tmp_path / "my recipe" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return judge_script(tmp_path / "my recipe/train.py", torch, roots)

    return write_and_judge


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": "import model\n" + CALL, "model.py": "", "decode.py": CALL, "export.py": CALL},
        {"train.py": "from helper import f", "helper.py": CALL},
        {"train.py": "import a, b", "a.py": "import b\n" + CALL, "b.py": "import a"},
        {"train.py": "import a\n" + CALL, "a.py": MAIN + CALL},
        {"train.py": "import a\n" + CALL, "a.py": "def main():\n    " + CALL + MAIN + "main()"},
        {"train.py": CALL + "import a", "a.py": f"try:\n    {CALL}except RuntimeError:\n    pass"},
        {"train.py": CALL + "import a", "a.py": f"with suppress(RuntimeError):\n    {CALL}"},
        {"train.py": CALL + "import a", "a.py": f"if get_num_interop_threads() != 1:\n    {CALL}"},
        {"train.py": CALL + "if TYPE_CHECKING:\n    import a", "a.py": CALL},
        {"train.py": f"if x:\n    {CALL}else:\n    {CALL}"},
        {"train.py": f"{CALL}# {CALL}'''{CALL}'''"},
        {"train.py": "", "test.py": "", "io.py": "", "tokenizer.py": "", "random/data.txt": ""},
        {"train.py": "import utils.logging", "utils/logging.py": "", "utils/profile.py": CALL},
        {"train.py": "x = " + " + ".join(["1"] * 900)},
    ],
)
def test_no_false_alarms(judge, files):
    result = judge(files)
    assert result.status == PASS, result


@pytest.mark.parametrize(
    ("files", "culprit"),
    [
        ({"train.py": "import a\n" + CALL, "a.py": CALL}, "a.py:1"),
        ({"train.py": CALL + "import a", "a.py": "import b", "b.py": "\n" + CALL}, "b.py:2"),
        ({"train.py": CALL + "from p import m", "p/m.py": CALL}, "p/m.py:1"),
        (
            {"train.py": CALL + "import p", "p/__init__.py": "from . import m", "p/m.py": CALL},
            "p/m.py:1",
        ),
        ({"train.py": CALL + "import a", "a.py": f"def f():\n    {CALL}f()"}, "a.py:2"),
        ({"train.py": CALL + "def f():\n    import a\n" + MAIN + "f()", "a.py": CALL}, "a.py:1"),
        ({"train.py": "import a\n" + CALL, "a.py": f"try:\n    {CALL}except: pass"}, "a.py:2"),
        ({"train.py": "import a\n" + CALL, "a.py": b"\xef\xbb\xbf\r\n" + CALL.encode()}, "a.py:2"),
        ({"train.py": CALL + "x = 1; import os, a as b", "a.py": CALL}, "a.py:1"),
        ({"train.py": CALL + "from p import (\n x,  # (y)\n m)", "p/m.py": CALL}, "p/m.py:1"),
        ({"train.py": CALL + "from a \\\n import *", "a.py": CALL}, "a.py:1"),
        ({"train.py": CALL + "import a", "a.py": "import train"}, "train.py:1"),
        (
            {
                "train.py": CALL + "import a",
                "a.py": "from torch import set_num_interop_threads as s\ns(1)",
            },
            "a.py:2",
        ),
    ],
)
def test_a_second_call_fails_and_the_fix_names_the_one_to_move(judge, files, culprit):
    result = judge(files)
    assert result.status == FAIL
    assert f"call at {culprit} under" in result.fix


def test_a_call_that_depends_on_arguments_only_warns(judge):
    result = judge({"train.py": CALL + "if args.decode:\n    import a", "a.py": CALL})
    assert result.status == WARN and "may run" in result.detail


def test_imports_are_followed_into_pythonpath(judge, tmp_path):
    (tmp_path / "toolkit.py").write_text(CALL)
    files = {"train.py": CALL + "import toolkit"}
    assert judge(files).status == PASS
    assert judge(files, roots=[tmp_path]).status == FAIL


@pytest.mark.parametrize(
    ("name", "torch", "status"),
    [
        ("profile.py", "2.1.0", FAIL),
        ("profile.py", None, FAIL),
        ("profile.py", "2.0.1+cu117", WARN),
        ("random.py", "1.13.1", FAIL),
        ("logging/__init__.py", "1.13.1", FAIL),
        ("wave.py", "2.8.0", WARN),
    ],
)
def test_a_shadow_is_found_and_its_fix_can_be_pasted(judge, name, torch, status):
    result = judge({"train.py": "", name: ""}, torch)
    assert result.status == status and f"{name} shadows" in result.detail
    subprocess.run(result.fix, shell=True, check=True)
    assert judge({}, torch).status == PASS


@pytest.mark.parametrize(("name", "status"), [("random.py", FAIL), ("io.py", WARN)])
def test_an_empty_entry_brings_in_the_working_directory(judge, tmp_path, monkeypatch, name, status):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    assert judge({"train.py": ""}, roots=import_folders("")).status == PASS
    assert judge({}, roots=import_folders("/nowhere:")).status == status


def test_a_linked_script_is_judged_where_it_really_is(judge, tmp_path):
    judge({"train.py": "", "random.py": ""})
    (tmp_path / "link.py").symlink_to(tmp_path / "my recipe/train.py")
    assert judge_script(tmp_path / "link.py", "2.8.0").status == FAIL


def test_nothing_is_run(judge, tmp_path):
    trace = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    judge({"train.py": trace + "import a", "a.py": trace, "profile.py": trace})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("text", [b"def (", b"\0\xff\xfe", b"#!/bin/bash\nfor i in 1; do :; done"])
def test_what_is_not_python_is_not_called_clean(judge, text):
    assert judge({"train.py": text}).status == SKIP
