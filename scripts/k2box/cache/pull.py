"""From an image's name to something that a runtime can start.

A warm lookup is on the path of every job, so what only a download needs is imported late.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from k2box.cache.holds import hold, holds_dir_of
from k2box.cache.store import Cache
from k2box.console import human_size, say
from k2box.engines import Engine
from k2box.errors import K2boxError
from k2box.registry.image import Image, open_file, require_tested
from k2box.registry.reference import Reference, is_image_file
from k2box.registry.source import NoSuchImage, Origin, Source


def fetch(
    text: str,
    form: str = "sif",
    *,
    site_cache: Path | None = None,
    allow_untested: bool = False,
    digest: str | None = None,
) -> Image:
    """The image as a file, held for this process or its Slurm job.

    `digest` is what `current_digest` told one of the job's ranks, so that all get one image.
    """
    if not is_image_file(text):
        return Lookup(text, caches_for(site_cache), allow_untested).file(form, digest)[0]
    image = open_file(Path(text), allow_untested)
    if holds_dir := holds_dir_of(image):
        hold(holds_dir, image.digest)
    return image


def current_digest(
    text: str, form: str = "sif", *, site_cache: Path | None = None, allow_untested: bool = False
) -> str:
    """Where a tag points now."""
    return Lookup(text, caches_for(site_cache), allow_untested).digest(form)


def resolve(text: str, *, site_cache: Path | None = None, allow_untested: bool = False) -> Image:
    """The image's description, after the same checks, without its layers."""
    if is_image_file(text):
        return open_file(Path(text), allow_untested)
    return Lookup(text, caches_for(site_cache), allow_untested).description()


def fetch_into(engine: Engine, text: str, *, allow_untested: bool = False) -> Image:
    """Have the image in Docker or Podman, which can then run it by `name`."""
    if is_image_file(text):
        raise K2boxError(
            f"{engine.name} cannot start the file {text}",
            "Use Apptainer for a SIF file and enroot for a squashfs, or name the image by its tag.",
        )
    return Lookup(text, caches_for(None), allow_untested, engine).in_engine(engine)


def caches_for(site_cache: Path | None) -> list[Cache]:
    return [*([Cache.of_site(site_cache)] if site_cache else []), Cache.of_user()]


class Lookup:
    """One reference, looked for in `caches` in order. Only the last of them is written."""

    def __init__(
        self,
        text: str,
        caches: Sequence[Cache],
        allow_untested: bool = False,
        engine: Engine | str | None = None,
    ) -> None:
        self.reference = Reference.parse(text)
        self._caches = caches
        self._own = caches[-1]
        self._allow_untested = allow_untested
        self._engine = engine

    def file(self, form: str, digest: str | None = None) -> tuple[Image, bool]:
        """The cached file, and whether this call converted it."""
        digest = digest or self.digest(form)
        # Hold before looking: `prune` moves an image away before its last look at the holds.
        for cache in self._caches:
            hold(cache.holds_dir, digest)
        image, converted = self.cached(digest, form), False
        if image is None:
            converted = self._fill_cache(digest, form)
            image = self.cached(digest, form)
        if image is None:
            raise K2boxError(
                f"{self._own.file(digest, form)} changed or vanished as soon as it was written",
                "Check the space and the permissions there, and try again.",
            )
        self._remember(digest)
        return image, converted

    def description(self) -> Image:
        digest = self.digest(None)
        return self.cached(digest, None) or self.source(digest).image

    def in_engine(self, engine: Engine) -> Image:
        if not self.reference.registry:
            return self.source(self._origin.digest()).image
        image = self.description()
        if engine.inspect(image.name) is None:
            from k2box.registry.transfer import engine_pull

            engine_pull(engine, Reference.parse(image.name))
        if self.cached(image.digest, None) is None:
            with contextlib.suppress(OSError, K2boxError):
                self._own.describe(image, None)
        self._remember(image.digest)
        return image

    def digest(self, form: str | None) -> str:
        if self.reference.digest:
            return self.reference.digest
        sightings = filter(None, (cache.seen_tag(self.reference) for cache in self._caches))
        newest_first = sorted(sightings, key=lambda seen: -seen.seen_at)
        known = next(filter(None, (self.cached(seen.digest, form) for seen in newest_first)), None)
        if known and known.immutable_tag == self.reference.tag:
            return known.digest
        try:
            return self._origin.digest()
        except K2boxError as error:
            if known is None or isinstance(error, NoSuchImage):
                raise
            cached = known.name if self.reference.registry else known.path or known.name
            raise type(error)(
                error.what,
                *error.details,
                f"{self.reference} may have moved since it was cached. To use that image, name it:",
                str(cached),
            ) from None

    def cached(self, digest: str, form: str | None) -> Image | None:
        for cache in self._caches:
            image = cache.find(digest, form)
            if image and (image.record or self._allow_untested):
                # The same bytes may have come from another registry.
                name = str(self.reference.pinned(digest)) if self.reference.registry else digest
                return replace(image, name=name)
        return None

    def source(self, digest: str) -> Source:
        source = self._origin.source(digest)
        if not (self.reference.registry or self._allow_untested):
            from k2box.registry.local import require_passed_gate

            require_passed_gate(digest, str(self.reference))  # it names the check that failed
        require_tested(source.image, str(self.reference), self._allow_untested)
        return source

    @cached_property
    def _origin(self) -> Origin:
        if self.reference.registry:
            from k2box.registry.remote import RegistryOrigin

            return RegistryOrigin(self.reference)
        from k2box.registry.local import EngineOrigin

        return EngineOrigin(self.reference, self._engine)

    def _fill_cache(self, digest: str, form: str) -> bool:
        from k2box.cache.claims import do_once
        from k2box.cache.convert import Converter

        cache, source = self._own, self.source(digest)
        if cache.find(digest, form):  # fetched while untested, and its record has come since
            cache.describe(source.image, form)
            return False
        converter = Converter(form)

        def convert(work_dir: Path) -> None:
            say(f"fetching {self.reference} ({human_size(source.size)}) into a .{form} file")
            cache.store(source.image, form, converter.convert(source, work_dir))

        cache.make_folder(cache.holds_dir)
        hold(cache.holds_dir, digest)
        cache.make_folder(cache.entry(digest))
        return do_once(cache.entry(digest), form, lambda: bool(self.cached(digest, form)), convert)

    def _remember(self, digest: str) -> None:
        if not self.reference.digest:
            # A full or read-only home must not stop a job whose image is in the site cache.
            with contextlib.suppress(OSError, K2boxError):
                self._own.remember_tag(self.reference, digest)
