"""Resolves a user's packages against a stack, and keeps the answer in a lock beside their file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from k2box.catalog import Stack
from k2box.console import say
from k2box.errors import K2boxError
from k2box.lock import resolve_debian
from k2box.lock.extras_file import ExtrasFile
from k2box.lock.model import Key, Lock, LockedFile, Section, read_lock, write_lock
from k2box.lock.resolve_wheels import Unresolvable, resolve_wheels
from k2box.lock.update import describe_changes
from k2box.lock.wanted import BASE, is_cuda_library, request

Resolver = Callable[[Sequence[LockedFile]], list[LockedFile]]


def is_protected(name: str) -> bool:
    """Whether the package is part of the stack, whose versions must not change."""
    return name in ("torch", "torchaudio", "k2") or is_cuda_library(name)


@dataclass(frozen=True)
class ExtrasLock:
    """Each method gives the files to add to the stack, and resolves only if its request changed."""

    extras: ExtrasFile
    stack: Stack
    base: Lock
    k2: LockedFile | None
    frozen: bool = False

    def debian(self) -> Sequence[LockedFile]:
        base = self.base[BASE]
        asked = request(base.request[0], self.extras.debian)
        if not self.extras.debian:
            return ()
        return self._section(
            ("debian", self.stack.name),
            (*asked, _fingerprint(base.files)),
            lambda _: resolve_debian.resolve_addition(asked, base.files),
        )

    def python(self) -> Sequence[LockedFile]:
        return self._wheels(self.stack.name, self.extras.python, self._stack_wheels.files)

    def build_tools(
        self, needed: Iterable[Requirement], added: Sequence[LockedFile]
    ) -> Sequence[LockedFile]:
        """What the source packages need only while they are built."""
        present = [*self._stack_wheels.files, *added]
        return self._wheels(f"{self.stack.name} build", tuple(needed), present)

    @property
    def _stack_wheels(self) -> Section:
        return self.base["wheels", self.stack.name]

    def _wheels(
        self, name: str, wanted: Sequence[Requirement], present: Sequence[LockedFile]
    ) -> Sequence[LockedFile]:
        if not wanted:
            return ()
        for requirement in wanted:
            self._refuse_direct_conflict(requirement)
        asked = request(self.stack.python, map(str, wanted))
        return self._section(
            ("wheels", name),
            (*asked, _fingerprint(present)),
            lambda keep: self._resolve(
                [each for each in wanted if each.name != "k2"], present, keep
            ),
        )

    def _section(self, key: Key, asked: tuple[str, ...], resolve: Resolver) -> Sequence[LockedFile]:
        path = self.extras.lock_path
        old = read_lock(path) if path.exists() else {}
        if key in old and old[key].request == asked:
            return old[key].files
        if self.frozen:
            raise K2boxError(
                f"{path} is missing or out of step, and a frozen build does not write it",
                "Build once without FROZEN=1, then commit that file.",
            )
        say(f"Resolving {self.extras.path} against stack {self.stack.name}")
        new = {**old, key: Section.of(asked, resolve(old[key].files if key in old else ()))}
        write_lock(path, new)
        for change in describe_changes(old, new):
            say(f"  {path.name}: {change}")
        return new[key].files

    def _resolve(
        self,
        wanted: Sequence[Requirement],
        present: Sequence[LockedFile],
        keep: Sequence[LockedFile],
    ) -> list[LockedFile]:
        # Only the user's own line may override one of the stack's pins.
        own = {requirement.name for requirement in wanted}
        python, *pins = self._stack_wheels.request
        requirements = [pin for pin in pins if Requirement(pin).name not in own]
        requirements += [f"{f.name}=={f.version}" for f in self._protected.values() if f != self.k2]
        preferred = [*{file.name: file for file in (*keep, *present)}.values()]
        preferred += [self.k2] if self.k2 and self.k2.kind == "pypi" else []
        try:
            files = resolve_wheels([python, *requirements, *map(str, wanted)], preferred)
        except Unresolvable as error:
            explanation = error.details[0]
            for name in self._protected:
                if re.search(rf"depends? on\s+{re.escape(name)}[=<>!~]", explanation):
                    raise self._conflict(name, explanation) from None
            raise
        added = [file for file in files if file not in present]
        for file in added:
            self._refuse_replacement(file)
        return [file for file in added if file.name != "k2"]

    @property
    def _protected(self) -> dict[str, LockedFile]:
        files = [*self._stack_wheels.files, *([self.k2] if self.k2 else [])]
        return {file.name: file for file in files if is_protected(file.name)}

    def _refuse_direct_conflict(self, requirement: Requirement) -> None:
        held = self._protected.get(requirement.name)
        if held and not requirement.marker and held.version not in requirement.specifier:
            raise self._conflict(held.name, f"It asks for {requirement}.")

    def _refuse_replacement(self, file: LockedFile) -> None:
        for held in self._protected.values():
            # nvidia-cudnn-cu12 would unpack over the files of nvidia-cudnn-cu11.
            same_files = _without_cuda(held.name) == _without_cuda(file.name)
            if same_files and (file.name, file.version) != (held.name, held.version):
                raise self._conflict(held.name, f"It brings in {file.name} {file.version}.")

    def _conflict(self, name: str, cause: str) -> K2boxError:
        return K2boxError(
            f"{self.extras.path} would replace {name} {self._protected[name].version}",
            cause,
            "torch, k2 and the CUDA libraries were built for each other, and stay as they are.",
            "Choose a version that fits them, or another STACK= (`k2box gpus` lists them).",
        )


def _without_cuda(name: str) -> str:
    return re.sub(r"-cu\d+$", "", name)


def _fingerprint(files: Iterable[LockedFile]) -> str:
    hashes = "".join(sorted(file.sha256 for file in files))
    return f"on top of {hashlib.sha256(hashes.encode()).hexdigest()[:16]}"
