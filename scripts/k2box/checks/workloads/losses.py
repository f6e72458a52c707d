"""k2's CTC and MMI losses, against torch's CTC and against a sum over every alignment."""

from __future__ import annotations

import itertools

import k2
import torch

from k2box.checks.request import Request
from k2box.checks.result import PASS, Result, expect
from k2box.checks.workloads.place import find_place

_FRAMES = 5
_TRANSCRIPT = [1, 2, 2]
_TOKEN_SCORES = {1: -0.3, 2: -1.2}  # MMI's language model; 0 is the blank
_TOLERANCE = 1e-4


def check(request: Request) -> Result:
    place = find_place(request)
    torch.manual_seed(0)
    logits = torch.randn(1, _FRAMES, len(_TOKEN_SCORES) + 1)
    errors = []
    for name, by_k2, by_torch in (("CTC", _k2_ctc, _torch_ctc), ("MMI", _k2_mmi, _summed_mmi)):
        one, other = logits.clone().requires_grad_(), logits.clone().requires_grad_()
        segments = torch.tensor([[0, 0, _FRAMES]], dtype=torch.int32)
        found = by_k2(k2.DenseFsaVec(one.to(place.device()).log_softmax(-1), segments))
        expected = by_torch(other.log_softmax(-1)[0])
        found.backward()
        expected.backward()
        errors += [abs(found.item() - expected.item()), float((one.grad - other.grad).abs().max())]
        expect(
            all(error < _TOLERANCE for error in errors),
            f"the {name} loss is {found.item():.5f} and should be {expected.item():.5f}; "
            f"its gradient is off by {errors[-1]:.1e}",
        )
    return Result(
        PASS, f"CTC and MMI losses and gradients are within {max(errors):.1e}; {place.where}"
    )


def _k2_ctc(frames: k2.DenseFsaVec) -> torch.Tensor:
    return k2.ctc_loss(k2.ctc_graph([_TRANSCRIPT], device=frames.device), frames, output_beam=100)


def _torch_ctc(log_probs: torch.Tensor) -> torch.Tensor:
    lengths = ([_FRAMES], [len(_TRANSCRIPT)])
    targets = torch.tensor([_TRANSCRIPT])
    return torch.nn.functional.ctc_loss(log_probs[:, None], targets, *lengths, reduction="sum")


def _k2_mmi(frames: k2.DenseFsaVec) -> torch.Tensor:
    arcs = [f"0 0 {token} {score}" for token, score in _TOKEN_SCORES.items()]
    model = k2.arc_sort(k2.Fsa.from_str("\n".join([*arcs, "0 1 -1 0", "1"])))
    totals = []
    for allowed in (model, k2.intersect(model, k2.linear_fsa(_TRANSCRIPT))):
        graph = k2.compose(k2.ctc_topo(len(_TOKEN_SCORES)), k2.arc_sort(allowed))
        graphs = k2.create_fsa_vec([k2.arc_sort(k2.connect(graph))]).to(frames.device)
        lattice = k2.intersect_dense(graphs, frames, output_beam=100)
        totals.append(lattice.get_tot_scores(use_double_scores=True, log_semiring=True)[0])
    return totals[0] - totals[1]


def _summed_mmi(log_probs: torch.Tensor) -> torch.Tensor:
    every, right = [], []
    for alignment in itertools.product(range(log_probs.shape[1]), repeat=_FRAMES):
        tokens = [token for token, _ in itertools.groupby(alignment) if token]
        acoustic = log_probs[torch.arange(_FRAMES), torch.tensor(alignment)].sum()
        every.append(acoustic + sum(_TOKEN_SCORES[token] for token in tokens))
        if tokens == _TRANSCRIPT:
            right.append(every[-1])
    return torch.stack(every).logsumexp(0) - torch.stack(right).logsumexp(0)
