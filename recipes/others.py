"""Common Voice, whose features come from kaldifeat; AISHELL, in Mandarin; and every import."""

from __future__ import annotations

from recipes.checks import imported, loss_fell, wrote
from recipes.common import BATCHES, MODEL, add_corpus
from recipes.steps import Part, Step

TRAIN = f"./zipformer/train.py {MODEL} {BATCHES} --num-epochs 2"


def commonvoice() -> list[Step]:
    part = Part("commonvoice", "egs/commonvoice/ASR")
    add_corpus(part, "mp3")
    made = wrote("data/en/fbank/cv-en_cuts_train.jsonl.gz", "data/en/lang_bpe_500/bpe.model")
    part.add("prepare", "./prepare.sh --lang en --nj 1 --num-splits 2", made, "musan")
    part.add("train", TRAIN, loss_fell(), "prepare")
    return part.steps


def aishell() -> list[Step]:
    part = Part("aishell", "egs/aishell/ASR")
    add_corpus(part, "wav", marker=".msuan.done")  # as the recipe spells it
    graphs = [f"data/lang_{units}/HLG.pt" for units in ("phone", "char", "bbpe_500")]
    made = wrote("data/fbank/aishell_cuts_train.jsonl.gz", *graphs)
    part.add("prepare", "./prepare.sh --perturb-speed false", made, "musan")
    part.add("train", TRAIN, loss_fell(), "prepare")
    return part.steps


def imports() -> list[Step]:
    part = Part("imports", "egs")
    for name, at_least in (("train.py", 101), ("decode.py", 96)):
        command = f"python ../k2box_recipes/imports.py {name} torch k2 lhotse icefall"
        part.add(name, command, imported(at_least))
    return part.steps


def steps() -> list[Step]:
    return [*commonvoice(), *aishell(), *imports()]
