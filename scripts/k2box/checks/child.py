"""A forked process whose crash, hang or output does not affect its parent.

It is forked so that one import of torch can serve every check and every rank. It talks through
pipes, because a full or read-only disk is one of the things that checks must survive.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import json
import os
import selectors
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

from k2box.checks.result import FAIL, Result, Verdict
from k2box.errors import K2boxError
from k2box.files import decode_text

Send = Callable[[Any], None]

_KEPT_OUTPUT_BYTES = 64 << 10
_SHOWN_LINES = 12
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


class Child:
    """Runs `work(send)`. Whatever it sends, as JSON, arrives in `messages`."""

    def __init__(self, work: Callable[[Send], None]) -> None:
        self.messages: deque[Any] = deque()
        self.exit_code: int | None = None  # negative for a signal
        self._verdict: Result | None = None
        self._error = ""
        self._output = b""
        self._partial_message = b""
        self._message_pipe, messages = os.pipe()
        self._output_pipe, output = os.pipe()
        parent = os.getpid()
        sys.stdout.flush()
        sys.stderr.flush()
        self.pid = os.fork()
        if self.pid == 0:
            _live(work, parent, messages, output)
        os.close(messages)
        os.close(output)
        self._open_pipes = {self._message_pipe, self._output_pipe}

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        # The group holds whatever the child started, DataLoader workers for one.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        if self.exit_code is None:
            os.kill(self.pid, signal.SIGKILL)
            # Not for ever: a process stuck in a driver or on a dead mount ignores even SIGKILL.
            wait([self], 2, until=lambda: self.exit_code is not None)
        os.close(self._message_pipe)
        os.close(self._output_pipe)

    def receive(self, seconds: float, spent: float = 0) -> Any:
        """The next message. Raises a Verdict if the child ends or stalls without one."""
        if not wait(
            [self], seconds - spent, until=lambda: self.messages or self.exit_code is not None
        ):
            raise Verdict(
                FAIL, f"no answer within {seconds:g} s. It was waiting in:\n{self.stack()}"
            )
        if not self.messages:
            ending = self.ending()
            raise Verdict(ending.status, ending.detail, ending.fix)
        return self.messages.popleft()

    def ending(self) -> Result:
        """Why a child that has exited gave no answer."""
        lines = decode_text(self._output).split("\nExtension modules:")[0].strip().splitlines()
        if self._verdict:
            return self._verdict
        if self._error:
            # Where a worker died, the exception says only that, and the output says why.
            printed = ["It had printed:", *lines[-_SHOWN_LINES // 2 :]] if lines else []
            return Result(FAIL, "\n".join([self._error, *printed]))
        code = self.exit_code or 0
        how = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        # faulthandler puts the innermost frame first, and a library's last output precedes it.
        fatal = [n for n, line in enumerate(lines) if line.startswith("Fatal Python error")]
        start = max(0, fatal[-1] - _SHOWN_LINES // 2) if fatal else -_SHOWN_LINES
        return Result(FAIL, "\n".join([how, *lines[start:][:_SHOWN_LINES]]))

    def stack(self) -> str:
        """Where the child's main thread is now, innermost frame first. Needs no ptrace."""
        if self.exit_code is not None:
            return "  (it has exited)"
        self._output = b""
        os.kill(self.pid, signal.SIGUSR1)
        wait([self], 2, until=lambda: b" in _live\n" in self._output)
        # faulthandler lists threads from the newest, so the main one is last.
        main_thread = decode_text(self._output).rpartition("(most recent call first):\n")[2]
        frames = main_thread.partition(f'  File "{__file__}"')[0].splitlines()
        return "\n".join(frames[:_SHOWN_LINES]) or "  (in the kernel, where signals do not reach)"

    def _read(self, pipe: int) -> None:
        data = os.read(pipe, 1 << 16)
        if not data:
            self._open_pipes.discard(pipe)
        elif pipe == self._output_pipe:
            self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]
        else:
            *lines, self._partial_message = (self._partial_message + data).split(b"\n")
            for kind, value in map(json.loads, lines):
                if kind == "verdict":
                    self._verdict = Result(**value)
                elif kind == "error":
                    self._error = value
                else:
                    self.messages.append(value)

    def _reap(self) -> None:
        if self.exit_code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                # More output may have come since the last read. A pipe holds one read's worth.
                _read_ready([self], 0)
                self.exit_code = os.waitstatus_to_exitcode(status)


def wait(children: Sequence[Child], seconds: float, until: Callable[[], object]) -> bool:
    """Keep the children's pipes drained until the condition holds. False if time ran out."""
    deadline = time.monotonic() + seconds
    while not until():
        late = time.monotonic() >= deadline  # even so, look once more: the answer may be there
        closing = any(c.exit_code is None and not c._open_pipes for c in children)
        _read_ready(children, 0.002 if closing else _POLL_SECONDS)
        for child in children:
            child._reap()
        if late:
            return bool(until())
    return True


def call(function: Callable[[], Any], seconds: float) -> Any:
    """What `function` returns in a child, or a Verdict saying why it did not return."""
    with Child(lambda send: send(function())) as child:
        return child.receive(seconds)


def _read_ready(children: Sequence[Child], seconds: float) -> None:
    with selectors.PollSelector() as selector:
        for child in children:
            for pipe in child._open_pipes:
                selector.register(pipe, selectors.EVENT_READ, child)
        for key, _ in selector.select(seconds):
            key.data._read(key.fd)


def _live(work: Callable[[Send], None], parent: int, messages: int, output: int) -> NoReturn:
    def write(kind: str, value: object) -> None:
        with open(messages, "w", encoding="ascii", closefd=False) as stream:
            print(json.dumps([kind, value]), file=stream)

    status = 1
    try:
        _detach(parent, output)
        work(lambda value: write("message", value))
        status = 0
    except Verdict as verdict:
        write("verdict", asdict(verdict.result))
    except K2boxError as error:
        write("verdict", asdict(Result(FAIL, error.what, "\n".join(error.details))))
    except BaseException as error:
        write("error", _describe(error))
    finally:
        os._exit(status)  # the parent's exit handlers and buffers are not the child's to run


def _detach(parent: int, output: int) -> None:
    os.setsid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1, errors="replace")
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGUSR1, 2)


def _describe(error: BaseException) -> str:
    first, *rest = f"{type(error).__name__}: {error}".strip().splitlines()
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and not frame.filename.startswith("<frozen")
    ]
    places = [f"  in {frame.name} ({frame.filename}:{frame.lineno})" for frame in frames[::-1]]
    return "\n".join([first, *rest[-_SHOWN_LINES:], *places[:3]])
