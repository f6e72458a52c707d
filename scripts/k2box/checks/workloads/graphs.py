"""From a text and an ARPA model to LG and HLG, which must score a sentence as the model does."""

from __future__ import annotations

import math

import k2
import kenlm

from k2box.checks.request import Request
from k2box.checks.result import FAIL, PASS, Result, Verdict, expect
from k2box.checks.workloads import language
from k2box.checks.workloads.language import SENTENCE, Language
from k2box.checks.workloads.place import new_folder

_TOLERANCE = 1e-3


def check(request: Request) -> Result:
    tiny = Language(new_folder())
    expect(tiny.bpe.decode(tiny.tokens) == " ".join(SENTENCE), "the BPE model changes the text")
    lg, hlg = tiny.lg(), tiny.hlg()
    expect(lg.properties & k2.fsa_properties.EPSILON_FREE, "LG still has epsilons")

    scores = {"kenlm": kenlm.Model(str(tiny.arpa)).score(" ".join(SENTENCE)) * math.log(10)}
    inputs = {"LG": (lg, tiny.tokens), "HLG": (hlg, language.with_blanks(tiny.tokens))}
    for name, (graph, labels) in inputs.items():
        paths = k2.intersect(graph, k2.linear_fsa(labels), treat_epsilons_specially=False)
        best = k2.shortest_path(k2.create_fsa_vec([k2.top_sort(k2.connect(paths))]), True)
        words = language.words_on(best)
        expect(words == SENTENCE, f"{name} reads the tokens of {SENTENCE} as {words}")
        scores[name] = float(best.scores.sum())
    expected = language.sentence_score()
    for name, score in scores.items():
        expect(
            abs(score - expected) < _TOLERANCE,
            f"{name} scores a sentence {score:.3f}, and the ARPA model says {expected:.3f}",
        )

    _require_guard(tiny.lexicon())
    picture = tiny.folder / "L.svg"
    tiny.lexicon().draw(str(picture))
    expect("<svg" in picture.read_text(), "Fsa.draw wrote no picture")
    return Result(
        PASS,
        f"LG ({lg.num_arcs} arcs), HLG ({hlg.num_arcs} arcs) and kenlm score a sentence as its "
        "ARPA model does; an edit of labels in place is caught, and Fsa.draw works; on the CPU",
    )


def _require_guard(graph: k2.Fsa) -> None:
    """k2 caches what it knows of the labels, so it must notice an in-place edit."""
    language.drop_disambiguation_tokens(graph)
    for edited in (graph.clone(), graph):
        edited.labels[0] += 1
        try:
            k2.arc_sort(edited)
        except RuntimeError as error:
            if "inappropriately modified" not in str(error):
                raise
        else:
            raise Verdict(FAIL, "k2 did not notice that an FSA's labels were edited in place")
