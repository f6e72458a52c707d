"""Whether a command starts its own ranks or expects to be one, found by reading its scripts."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from k2box.checks.result import FAIL, WARN, Result
from k2box.errors import K2boxError
from k2box.files import read_text

_STARTERS = {"spawn", "start_processes"}  # of torch.multiprocessing
_TORCH_RANK = {"RANK", "LOCAL_RANK"}
_SLURM_RANK = {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"}
# As imported from icefall.dist, where they read the environment.
_RANK_FUNCTIONS = {"get_rank", "get_local_rank"}
_SAME_FOLDER = "each copy would train alone, into the same folder"


def judge_launcher(command: Sequence[str], launcher: str, tasks: int) -> Iterator[Result]:
    """`tasks` is how many copies of `k2box run` srun starts."""
    if launcher == "spawn" and tasks == 1:
        return
    words = _words(command)
    for script in _scripts(words):
        spawns, reads = _read(script)
        reads |= words & _SLURM_RANK  # as in --exp-dir exp/$SLURM_PROCID
        if spawns and launcher != "spawn" and not reads and "--rank" not in words:
            detail = f"{script} starts its own ranks, so under --launcher {launcher} {_SAME_FOLDER}"
            yield Result(FAIL, detail, "leave out --launcher, and use one task on one node")
        elif launcher == "spawn" and (spawns or reads) and not reads & _SLURM_RANK:
            detail = f"srun starts {tasks} copies of {script}, and {_SAME_FOLDER}"
            fix = (
                "add --launcher task" if reads else "it starts its own ranks; give srun --ntasks=1"
            )
            yield Result(FAIL, detail, fix)
    if launcher == "spawn":
        detail = f"srun starts {tasks} separate copies of the command"
        yield Result(WARN, detail, "if they are the ranks of one training, add --launcher task")


def _words(command: Sequence[str]) -> set[str]:
    """Those of the command, and of the shell scripts that it names, less their comments."""
    words = set(command) | _split(" ".join(command))
    for name in [word for word in words if word.endswith(".sh")]:
        words |= _split(re.sub(r"(?m)^\s*#.*", "", _text(Path(name))))
    modules = (module for flag, module in zip(command, command[1:]) if flag == "-m")
    return words | {f"{module.replace('.', '/')}.py" for module in modules}


def _split(text: str) -> set[str]:
    return set(re.findall(r"[\w./+-]+", text))


def _scripts(words: set[str]) -> list[Path]:
    return sorted({Path(word) for word in words if word.endswith(".py")})


def _text(file: Path) -> str:
    with contextlib.suppress(K2boxError):
        return read_text(file) if os.path.isfile(file) else ""
    return ""


def _read(script: Path) -> tuple[bool, set[str]]:
    """Whether it starts ranks, and the names by which it looks for a rank that it was given."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the user's escapes in strings
            nodes = list(ast.walk(ast.parse(_text(script))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False, set()
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    spawns = any(
        getattr(call.func, "attr", getattr(call.func, "id", None)) in _STARTERS
        and (len(call.args) > 2 or any(keyword.arg == "nprocs" for keyword in call.keywords))
        for call in calls
    )
    # A script that sets RANK for the ranks that it starts does not read it.
    assigned = {
        node.slice
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    }
    strings = {
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in assigned
    }
    functions = {call.func.id for call in calls if isinstance(call.func, ast.Name)}
    return spawns, strings & (_TORCH_RANK | _SLURM_RANK) | functions & _RANK_FUNCTIONS
