"""lhotse and kaldifeat give the same fbank: recipes train on one and infer with the other."""

from __future__ import annotations

import kaldifeat
import lhotse
import torch

from k2box.checks.request import Request
from k2box.checks.result import PASS, Result, expect
from k2box.checks.workloads import corpus
from k2box.checks.workloads.place import find_place

_TOLERANCE = 0.01


def check(request: Request) -> Result:
    place = find_place(request)
    samples = corpus.speak([1, 4, 2, 6, 3]) / 32768
    expected = corpus.fbank().extract(samples, corpus.RATE)

    # As icefall's inference scripts set it up.
    options = kaldifeat.FbankOptions()
    options.device = place.device()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges = False
    options.mel_opts.num_bins = corpus.MEL_BINS
    options.mel_opts.high_freq = -400
    wrapped = lhotse.KaldifeatFbank(lhotse.KaldifeatFbankConfig(device=place.device()))
    found = {
        "kaldifeat.Fbank": kaldifeat.Fbank(options)(samples.to(place.device())),
        "lhotse.KaldifeatFbank": wrapped.extract(samples, corpus.RATE),
    }
    errors = []
    for name, features in found.items():
        expect(features.shape == expected.shape, f"{name} gives {len(features)} frames")
        errors.append(float((torch.as_tensor(features).cpu() - expected).abs().max()))
        expect(errors[-1] < _TOLERANCE, f"{name} differs from lhotse's fbank by {errors[-1]:.2g}")
    return Result(PASS, f"kaldifeat and lhotse agree within {max(errors):.1e}; {place.where}")
