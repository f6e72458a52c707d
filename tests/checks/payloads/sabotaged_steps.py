"""Runs `k2box ARGS...` on libraries that get a recipe's steps wrong without any error."""

import sys

import k2
import kaldifeat
from onnxmltools.utils import float16_converter

from k2box.cli import main

fbank, advance = kaldifeat.Fbank.forward, k2.RnntDecodingStreams.advance
properties, intersect_dense = k2.Fsa.properties.fget, k2.intersect_dense


def unguarded_properties(fsa):
    fsa.labels_version = fsa.labels._version
    return properties(fsa)


kaldifeat.Fbank.forward = lambda self, samples, **more: fbank(self, samples * 32768, **more)
k2.Fsa.properties = property(unguarded_properties)
k2.intersect_dense = lambda graphs, frames, output_beam: intersect_dense(graphs, frames, 0.5)
k2.RnntDecodingStreams.advance = lambda self, scores: advance(self, scores.roll(1, dims=1))
float16_converter.convert_float_to_float16 = lambda model, keep_io_types: model

sys.exit(main(sys.argv[2:]))
