import pytest
from hypothesis import given
from hypothesis import strategies as st

from k2box.cli import main
from k2box.ranks.dump import Dump, from_json, ptrace_advice, to_json
from k2box.ranks.group import render

WAITING = ("all_reduce (c10d.py:9)", "train (train.py:5)")
LATE = ("save (train.py:7)",)


def ranks(*stacks):
    return [Dump(f"node{rank // 2}", 10 + rank, rank, stack) for rank, stack in enumerate(stacks)]


def test_the_odd_rank_comes_first_and_workers_are_set_aside():
    worker = ("poll (x.py:1)", "_worker_loop (torch/utils/data/_utils/worker.py:2)")
    dumps = [*ranks(WAITING, WAITING, LATE), Dump("node0", 20, 0, worker)]
    assert render(dumps).splitlines() == [
        "1 of 3, ODD ONE OUT: rank 2 (node1 pid 12)",
        "  save (train.py:7)",
        "",
        "2 of 3: rank 0 (node0 pid 10), rank 1 (node0 pid 11)",
        "  all_reduce (c10d.py:9)",
        "  train (train.py:5)",
        "",
        "Also running:",
        "  1 DataLoader worker in poll (x.py:1)",
    ]


def test_a_tie_has_no_odd_one():
    assert "ODD" not in render(ranks(WAITING, LATE))


def test_ranks_that_all_agree_point_to_the_transport():
    assert render(ranks(WAITING, WAITING)).endswith("k2box doctor ddp")


def test_a_nodes_answer_survives_the_noise_around_it():
    dumps = ranks(WAITING, LATE)
    assert from_json("node0", f"srun: waiting\n{to_json(dumps)}\nbye") == dumps


@given(st.text() | st.sampled_from(["[]", "{}", '{"processes": [1]}', '{"processes": [{}]}']))
def test_any_other_answer_is_shown_as_that_nodes_error(text):
    assert render(from_json("node7", text)).startswith("Not read: node7\n")


@pytest.mark.parametrize(
    ("scope", "confined", "advice"),
    [("1", False, "ptrace_scope=0"), ("3", False, "reboot"), ("", True, "--cap-add SYS_PTRACE")],
)
def test_advice_fits_what_forbids_ptrace(scope, confined, advice):
    assert advice in ptrace_advice(scope, confined)


@pytest.mark.parametrize("arguments", [["--job", "7; ls"], ["--job", "7", "1"], ["99999999"]])
def test_bad_usage(arguments, capsys):
    assert main(["stacks", *arguments]) == 2
    assert capsys.readouterr().err.startswith("error: ")
