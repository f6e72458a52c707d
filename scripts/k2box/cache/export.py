"""Writing an image to a file that can be carried to a site with no registry."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

from k2box.cache.convert import Converter
from k2box.cache.pull import Lookup
from k2box.cache.work_dir import work_dir_in
from k2box.console import human_size, say
from k2box.errors import K2boxError
from k2box.files import write_text
from k2box.registry.image import Image, open_file, read_description, sidecar_of
from k2box.registry.reference import form_of


def export(lookup: Lookup, output: Path | None, overwrite: bool = False) -> Image:
    """`output` is a .sif or .sqsh file, or a folder for a SIF that is named after the image."""
    output = (output or Path()).absolute()
    form = "sif" if output.is_dir() else form_of(output.name)
    if form is None or not output.parent.is_dir():
        raise K2boxError(
            f"cannot export to {output}",
            "Name a folder that exists, or a file in one: *.sif for Apptainer, *.sqsh for enroot.",
        )
    digest = lookup.digest(form)
    cached = lookup.cached(digest, form)
    source = None if cached else lookup.source(digest)
    image = source.image if source else cached
    assert image
    if output.is_dir():
        name = lookup.reference.repository.rpartition("/")[2]
        output /= f"{name}-{image.immutable_tag or digest[7:19]}.{form}"
    exported = replace(image, path=output, form=form)

    if not overwrite and os.path.lexists(output):
        with contextlib.suppress(K2boxError):
            there = open_file(output, allow_untested=True)
            if (there.digest, there.record) == (digest, image.record):
                say(f"{output.name} is this image already")
                return exported
        raise K2boxError(f"{output} exists", "Choose another name, or replace it with --force.")

    _refuse_foreign_sidecar(sidecar_of(output))
    with work_dir_in(output.parent) as work_dir:
        if source:
            converter = Converter(form)
            say(f"converting {lookup.reference} ({human_size(source.size)})")
            file = converter.convert(source, work_dir)
        else:
            assert image.path
            file = shutil.copyfile(image.path, work_dir / "copy")
        write_text(sidecar_of(output), image.to_json(file))
        os.replace(file, output)
    say(f"wrote {human_size(output.stat().st_size)}; keep {sidecar_of(output).name} beside it")
    return exported


def _refuse_foreign_sidecar(sidecar: Path) -> None:
    """Even with --force, which the user gives for the image file."""
    if not os.path.lexists(sidecar):
        return
    try:
        read_description(sidecar)
    except K2boxError:
        raise K2boxError(
            f"{sidecar} exists, and is not an exported image's description",
            "The test record would replace it. Choose another name, or move that file away.",
        ) from None
