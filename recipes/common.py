"""What the corpora with a zipformer share."""

from __future__ import annotations

from recipes.checks import wrote
from recipes.steps import Part

# Small enough to learn the made-up corpora on a CPU.
MODEL = (
    "--num-encoder-layers 1 --downsampling-factor 2 --feedforward-dim 96 --num-heads 2 "
    "--encoder-dim 64 --encoder-unmasked-dim 64 --cnn-module-kernel 7 "
    "--decoder-dim 64 --joiner-dim 64"
)
BATCHES = "--max-duration 8 --num-buckets 2 --num-workers 0"


def add_corpus(part: Part, audio: str, marker: str = ".musan.done") -> None:
    """Adds the steps that come before prepare.sh, of which `musan` is the last."""
    command = f"python -m k2box_recipes.corpora {part.name}"
    part.add("corpus", command, wrote(f"download/**/*.{audio}"))
    # prepare.sh executes compute_fbank_musan.py, which icefall ships without the x bit.
    # With the marker in place, it passes over that stage.
    script = (
        "./prepare.sh --stage 2 --stop-stage 2; mkdir -p data/fbank; "
        f"python local/compute_fbank_musan.py; touch data/fbank/{marker}"
    )
    part.add("musan", f"sh -ec '{script}'", wrote("data/fbank/musan_cuts.jsonl.gz"), "corpus")
