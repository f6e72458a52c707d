"""Cache entries whose files hold only a SIF's first bytes."""

from tests.registry.tiny_images import MANIFEST, TinyImage

from k2box.registry.image import Image
from k2box.registry.reference import Reference

NAME = "registry.invalid/speech/k2box"


def store(cache, digit="1", tag=None):
    digest, config_digest = f"sha256:{digit * 64}", f"sha256:c{digit * 63}"
    record = TinyImage("", config_digest).record()
    image = Image(f"{NAME}@{digest}", digest, config_digest, MANIFEST, record, {"LANG": "C"})
    cache.make_folder(cache.entry(digest))
    converted = cache.entry(digest) / "converted"
    converted.write_bytes(bytes(32) + b"SIF_MAGIC" + digest.encode())
    cache.store(image, "sif", converted)
    if tag:
        cache.remember_tag(Reference.parse(f"{NAME}:{tag}"), digest)
    return cache.find(digest, "sif")
