"""Noisy scores of a sentence are decoded with HLG, and by the transducer's fast_beam_search."""

from __future__ import annotations

import k2
import torch

from k2box.checks.request import Request
from k2box.checks.result import PASS, Result, expect
from k2box.checks.workloads import language
from k2box.checks.workloads.language import SENTENCE, TOKENS, Language
from k2box.checks.workloads.place import find_place, new_folder


def check(request: Request) -> Result:
    place = find_place(request)
    tiny = Language(new_folder())
    torch.manual_seed(0)
    spoken = torch.tensor(language.with_blanks(tiny.tokens))
    logits = 8 * torch.nn.functional.one_hot(spoken, TOKENS) + torch.randn(len(spoken), TOKENS)
    # One frame favours a token that no word has, so only a search with the graph is right.
    logits[0, tiny.bpe.unk_id()] = logits[0].max() + 1
    log_probs = logits.log_softmax(-1).to(place.device())

    lattices = {
        "HLG": _ctc_lattice(tiny.hlg().to(place.device()), log_probs),
        "fast_beam_search": _transducer_lattice(tiny.lg().to(place.device()), log_probs),
    }
    for name, lattice in lattices.items():
        words = language.words_on(k2.shortest_path(lattice, use_double_scores=True))
        expect(words == SENTENCE, f"{name} decodes {SENTENCE} as {words}")
    return Result(PASS, f"HLG and fast_beam_search with LG find the sentence; {place.where}")


def _ctc_lattice(hlg: k2.Fsa, log_probs: torch.Tensor) -> k2.Fsa:
    segments = torch.tensor([[0, 0, len(log_probs)]], dtype=torch.int32)
    return k2.intersect_dense_pruned(
        hlg,
        k2.DenseFsaVec(log_probs[None], segments),
        search_beam=20,
        output_beam=8,
        min_active_states=30,
        max_active_states=1000,
    )


def _transducer_lattice(lg: k2.Fsa, log_probs: torch.Tensor) -> k2.Fsa:
    settings = k2.RnntDecodingConfig(
        vocab_size=TOKENS, decoder_history_len=2, beam=20, max_states=64, max_contexts=8
    )
    streams = k2.RnntDecodingStreams([k2.RnntDecodingStream(lg)], settings)
    for frame in log_probs:
        _, contexts = streams.get_contexts()
        streams.advance(frame.repeat(len(contexts), 1))
    streams.terminate_and_flush_to_streams()
    return streams.format_output([len(log_probs)])
