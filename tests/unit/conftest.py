import functools
import http.server
import os
import socket
import threading

import pytest
from tests.projects import copy_data

from k2box import retries
from k2box.cli import main


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An editable copy of images/ and the lock, with an empty cache and no tools."""
    folder = copy_data(tmp_path / "my project")
    monkeypatch.setenv("K2BOX_PROJECT", str(folder))
    monkeypatch.setenv("K2BOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("K2BOX_HOME", str(tmp_path / "home"))
    return folder


@pytest.fixture
def refused(capsys):
    """Runs k2box, requires that it fails, and gives its message."""

    def message_of(*arguments, status=2):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr().err

    return message_of


class _Files(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.login and self.headers["Authorization"] != self.server.login:
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.send_header("Content-Length", "0")
            return self.end_headers()
        return super().send_head()

    def copyfile(self, source, output):
        data = source.read()
        self.server.requests.append(self.path)
        output.write(data[: len(data) // 2] if self.server.cut else data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server of `.folder`, at `.url`. While `.cut` is set, it sends half of a file."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retries, "PAUSES_SECONDS", (0, 0))
    folder = tmp_path / "mirror"
    folder.mkdir()
    handler = functools.partial(_Files, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.cut, server.requests = folder, False, []
        server.login = None  # the Authorization header that it demands
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script first on PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")

    def write(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return write
