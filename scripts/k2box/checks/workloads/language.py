"""A language of six words: its BPE model, its ARPA model, and the graphs made of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import k2
import kaldilm
import sentencepiece
import torch

WORDS = ("red", "read", "reader", "green", "greed", "blue")  # numbered from 1
SENTENCE = ("red", "green", "reader", "read")
TOKENS = 16  # 0 is the blank
_BACKOFF_WORD = len(WORDS) + 1
_BACKOFF_TOKEN, _WORD_END_TOKEN = TOKENS, TOKENS + 1
# Base-10 logarithms, as ARPA files hold them.
_UNIGRAM, _BACKOFF, _BIGRAMS = -0.9, -0.2, {("red", "green"): -0.1}


def sentence_score() -> float:
    """The natural logarithm of the sentence's probability."""
    pairs = zip(("<s>", *SENTENCE), (*SENTENCE, "</s>"))
    return math.log(10) * sum(_BIGRAMS.get(pair, _BACKOFF + _UNIGRAM) for pair in pairs)


class Language:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.arpa = _write_arpa(folder / "lm.arpa")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(WORDS),
            model_prefix=str(folder / "bpe"),
            model_type="bpe",
            vocab_size=TOKENS,
            user_defined_symbols=["<blk>"],
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
        )
        self.bpe = sentencepiece.SentencePieceProcessor(model_file=str(folder / "bpe.model"))
        self.tokens: list[int] = self.bpe.encode(" ".join(SENTENCE))

    def lexicon(self) -> k2.Fsa:
        """L. A symbol ends each word, since one may be the start of another."""
        arcs, states = [(0, 0, _BACKOFF_TOKEN, _BACKOFF_WORD)], 1
        for number, word in enumerate(WORDS, start=1):
            state, output = 0, number
            for token in self.bpe.encode(word):
                arcs.append((state, states, token, output))
                state, output, states = states, 0, states + 1
            arcs.append((state, 0, _WORD_END_TOKEN, 0))
        lines = [" ".join(map(str, (*arc, 0))) for arc in sorted([*arcs, (0, states, -1, -1)])]
        return k2.Fsa.from_str("\n".join([*lines, str(states)]), acceptor=False)

    def grammar(self) -> k2.Fsa:
        """G."""
        symbols = self.folder / "words.txt"
        names = ("<eps>", *WORDS, "#0", "<s>", "</s>")
        symbols.write_text("".join(f"{name} {number}\n" for number, name in enumerate(names)))
        text = kaldilm.arpa2fst(
            str(self.arpa), read_symbol_table=str(symbols), disambig_symbol="#0"
        )
        return k2.Fsa.from_openfst(text, acceptor=False)

    def lg(self) -> k2.Fsa:
        graph = k2.compose(k2.arc_sort(self.lexicon()), k2.arc_sort(self.grammar()))
        graph = k2.connect(k2.determinize(k2.connect(graph)))
        drop_disambiguation_tokens(graph)
        graph = k2.connect(k2.remove_epsilon(graph))
        graph.aux_labels = graph.aux_labels.remove_values_eq(0)
        return self._saved_and_loaded(k2.arc_sort(graph))

    def hlg(self) -> k2.Fsa:
        graph = k2.compose(k2.ctc_topo(TOKENS - 1), self.lg(), inner_labels="tokens")
        return self._saved_and_loaded(k2.arc_sort(k2.connect(graph)))

    def _saved_and_loaded(self, graph: k2.Fsa) -> k2.Fsa:
        torch.save(graph.as_dict(), self.folder / "graph.pt")
        return k2.Fsa.from_dict(torch.load(self.folder / "graph.pt", weights_only=False))


def drop_disambiguation_tokens(graph: k2.Fsa) -> None:
    """Edits the labels in place and assigns them back, as recipes do: k2 counts only such edits."""
    graph.labels = graph.labels.masked_fill_(graph.labels >= TOKENS, 0)


def words_on(path: k2.Fsa) -> tuple[str, ...]:
    labels = path.aux_labels
    numbers = labels.values if isinstance(labels, k2.RaggedTensor) else labels
    return tuple(WORDS[number - 1] for number in numbers.tolist() if number > 0)


def with_blanks(tokens: Sequence[int]) -> list[int]:
    return [each for token in tokens for each in (token, 0)]


def _write_arpa(path: Path) -> Path:
    unigrams = [f"{_UNIGRAM}\t{word}\t{_BACKOFF}" for word in (*WORDS, "<s>")]
    unigrams.append(f"{_UNIGRAM}\t</s>")
    bigrams = [f"{score}\t{' '.join(pair)}" for pair, score in _BIGRAMS.items()]
    counts = [f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}"]
    sections = (["\\data\\", *counts], ["\\1-grams:", *unigrams], ["\\2-grams:", *bigrams])
    path.write_text("".join("\n".join(lines) + "\n\n" for lines in sections) + "\\end\\\n")
    return path
