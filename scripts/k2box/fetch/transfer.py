"""Runs a download client or an HTTP request so that it can be stopped from another thread."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from k2box import retries

_TIMEOUT_SECONDS = (15, 180)  # to connect, and between two reads
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class TransferError(Exception):
    """A download failed. The message is the client's own."""


def run_client(
    command: Sequence[str], stop: threading.Event, environment: Mapping[str, str] | None = None
) -> None:
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as client:
        while True:
            try:
                output, _ = client.communicate(timeout=0.2)
                break
            except subprocess.TimeoutExpired:
                if stop.is_set():
                    client.terminate()
    if client.returncode:
        raise TransferError(output.strip())


def trusted_certificates(chosen: object = None) -> str | None:
    """The file of authorities that a client's settings name, or else the host's own."""
    choices = (chosen, os.environ.get("SSL_CERT_FILE"), *_SYSTEM_CERTIFICATES)
    return next((each for each in choices if isinstance(each, str) and os.path.exists(each)), None)


def http_session(certificates: object = None, proxies: Mapping[str, str] = {}) -> requests.Session:
    """A session that also trusts the host's own authorities, and reads proxies and ~/.netrc."""
    session = requests.Session()
    session.verify = trusted_certificates(certificates) or True
    session.proxies.update(proxies)
    return session


def local_path(file_url: str) -> Path:
    return Path(url2pathname(urlsplit(file_url).path))


def download(session: requests.Session, url: str, target: Path, stop: threading.Event) -> None:
    if url.startswith("file:"):
        try:
            shutil.copyfile(local_path(url), target)
        except OSError as error:
            raise TransferError(str(error)) from None
        return
    for may_retry in retries.attempts():
        try:
            _download_once(session, url, target, stop)
            return
        except requests.RequestException as error:
            busy = getattr(error.response, "status_code", None) in retries.BUSY_STATUSES
            if stop.is_set() or not (may_retry and (busy or retries.was_dropped(error))):
                raise TransferError(str(error)) from None


def _download_once(
    session: requests.Session, url: str, target: Path, stop: threading.Event
) -> None:
    headers = {"Accept-Encoding": "identity"}
    with session.get(url, stream=True, timeout=_TIMEOUT_SECONDS, headers=headers) as response:
        response.raise_for_status()
        with target.open("wb") as stream:
            for block in response.iter_content(1 << 18):
                if stop.is_set():
                    raise TransferError("stopped")
                stream.write(block)
