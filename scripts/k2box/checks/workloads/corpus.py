"""A small corpus of real audio files, in which each word is a tone of its own pitch."""

from __future__ import annotations

import importlib.util
import math
import random
import subprocess
from collections.abc import Sequence
from pathlib import Path

import lhotse
import soundfile
import torch

from k2box.checks.result import expect

RATE = 16_000
WORDS = 6  # numbered from 1, as 0 is the transducer's blank
MEL_BINS = 80
_WORD_SAMPLES = RATE // 5
_FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "error")


def speak(words: Sequence[int]) -> torch.Tensor:
    """16-bit samples: always the same for the same words."""
    time = torch.arange(_WORD_SAMPLES) / RATE
    envelope = torch.hann_window(_WORD_SAMPLES)
    tones = torch.cat([envelope * torch.sin(2 * math.pi * 450 * word * time) for word in words])
    noise = torch.randn(len(tones), generator=torch.Generator().manual_seed(0))
    return (12_000 * tones + 100 * noise).to(torch.int16)


def words_of(text: str) -> list[int]:
    return [int(word) for word in text.split()]


def fbank() -> lhotse.Fbank:
    return lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=MEL_BINS))


def record(folder: Path, lengths: Sequence[int], formats: Sequence[str]) -> lhotse.CutSet:
    """One file for each length, given in words. The formats take turns."""
    choose = random.Random(0)
    cuts = []
    for number, length in enumerate(lengths):
        words = choose.choices(range(1, WORDS + 1), k=length)
        path = folder / f"utterance{number}.{formats[number % len(formats)]}"
        cut = _write(path, speak(words)).to_cut()
        text = " ".join(map(str, words))
        cut.supervisions = [
            lhotse.SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, text=text)
        ]
        cuts.append(cut)
    return lhotse.CutSet.from_cuts(cuts)


def with_stored_features(cuts: lhotse.CutSet, folder: Path) -> lhotse.CutSet:
    """Compressed as icefall's recipes store them, and read back from a manifest on disk."""
    compressed = importlib.util.find_spec("lilcom")
    writer = lhotse.LilcomChunkyWriter if compressed else lhotse.NumpyFilesWriter
    stored = cuts.compute_and_store_features(
        fbank(), folder / "fbank", storage_type=writer, progress_bar=False
    )
    stored.to_file(folder / "cuts.jsonl.gz")
    return lhotse.load_manifest_lazy(folder / "cuts.jsonl.gz")


def _write(path: Path, samples: torch.Tensor) -> lhotse.Recording:
    if path.suffix != ".m4a":
        soundfile.write(str(path), samples.numpy(), RATE)
        return lhotse.Recording.from_file(path)
    # ALAC is lossless, so what comes back can be compared; libsndfile cannot open it in an m4a.
    raw = ("-f", "s16le", "-ar", str(RATE), "-ac", "1", "-i", "-")
    done = subprocess.run(
        [*_FFMPEG, *raw, "-c:a", "alac", f"file:{path}"],
        input=samples.numpy().tobytes(),
        capture_output=True,
    )
    expect(not done.returncode, f"ffmpeg failed: {done.stderr.decode(errors='replace').strip()}")
    return lhotse.Recording.from_file(path)
