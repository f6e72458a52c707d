import pytest
from hypothesis import given
from hypothesis import strategies as st

from k2box.checks.report import one_line, row, sanitized
from k2box.checks.result import FAIL, PASS, SKIP, WARN, Result


def test_one_line_gives_causes_of_failures_and_names_of_warnings():
    results = {"a": Result(PASS, "x"), "b": Result(SKIP, "x"), "c": Result(WARN, "x")}
    assert one_line(results) == "ok: 1 passed, 1 skipped; warn: c"
    assert one_line({**results, "d": Result(FAIL, "why\nmore")}) == "fail: d: why; warn: c"


def test_a_row_keeps_its_column():
    assert row("shm", Result(FAIL, "one\ntwo", "this")).splitlines() == [
        "fail  shm          one",
        "                   two",
        "                   fix: this",
    ]


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "WANDB_API_KEY", "SLURM_JWT", "db_pass"])
def test_a_secret_is_hidden_wherever_it_shows(name):
    assert sanitized("bad login 'swordfish'", {name: "swordfish"}) == "bad login '<hidden>'"


def test_ordinary_settings_stay():
    text = "NCCL_P2P_LEVEL=NVL from /etc/nccl.conf; write KEY=VALUE lines in /exp/lang"
    assert sanitized(text, {"KEYBOARD": "nccl.conf", "TOKENS_DIR": "/exp/lang"}) == text


@given(st.text(st.characters()))
def test_any_text_comes_out_safe_for_a_terminal(text):
    cleaned = sanitized(text, {})
    cleaned.encode()
    assert not set(cleaned) & set("\x1b\x9b\x07\r\0")
