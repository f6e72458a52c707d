"""The yesno recipe, whole."""

from __future__ import annotations

from recipes.checks import loss_fell, low_wer, same_words, wrote
from recipes.steps import Part, Step

LANG = "data/lang_phone"
SOUNDS = [f"download/waves_yesno/{name}.wav" for name in ("0_1_0_1_1_0_0_1", "1_0_1_0_1_0_0_1")]
RECOGS = "tdnn/exp/recogs-test_set.txt"
JIT = "--nn-model tdnn/exp/cpu_jit.pt"
ONNX = "tdnn/exp/model-epoch-14-avg-2"
HLG = f"--words-file {LANG}/words.txt --HLG {LANG}/HLG.pt"


def steps() -> list[Step]:
    part = Part("yesno", "egs/yesno/ASR")
    add = part.add

    def infer(name: str, command: str, export: str, initials: bool = False) -> None:
        check = same_words(SOUNDS, RECOGS, initials=initials)
        add(name, f"./tdnn/{command} {' '.join(SOUNDS)}", check, export, "decode")

    add("corpus", "python -m k2box_recipes.corpora yesno", wrote("download/waves_yesno/*.wav"))
    add("prepare", "./prepare.sh", wrote(f"{LANG}/HLG.pt", f"{LANG}/HL.fst"), "corpus")
    add("train", "./tdnn/train.py", loss_fell(), "prepare")
    add("decode", "./tdnn/decode.py", low_wer, "train")
    add("export", "./tdnn/export.py", wrote("tdnn/exp/pretrained.pt"), "train")
    add("export-jit", "./tdnn/export.py --jit 1", wrote("tdnn/exp/cpu_jit.pt"), "train")
    add("export-onnx", "./tdnn/export_onnx.py", wrote(f"{ONNX}.onnx", f"{ONNX}.int8.onnx"), "train")

    infer("pretrained", f"pretrained.py --checkpoint tdnn/exp/pretrained.pt {HLG}", "export")
    infer("jit-HLG", f"jit_pretrained.py {JIT} {HLG}", "export-jit")
    graph = f"--H {LANG}/H.fst --tokens {LANG}/tokens.txt"
    infer("jit-H", f"jit_pretrained_decode_with_H.py {JIT} {graph}", "export-jit", initials=True)
    graph = f"--HL {LANG}/HL.fst --words {LANG}/words.txt"
    infer("jit-HL", f"jit_pretrained_decode_with_HL.py {JIT} {graph}", "export-jit")
    infer("onnx-fp32", f"onnx_pretrained.py --nn-model {ONNX}.onnx {HLG}", "export-onnx")
    infer("onnx-int8", f"onnx_pretrained.py --nn-model {ONNX}.int8.onnx {HLG}", "export-onnx")

    train = "./transducer/train.py --num-epochs 3"
    no_cpu = {"variable 'device'": "icefall's script sets its device only where there is a GPU"}
    add("transducer-train", train, loss_fell(), "prepare", skip_on=no_cpu)
    decode = "./transducer/decode.py --epoch 2 --avg 1"
    add("transducer-decode", decode, wrote("transducer/exp/errs-*"), "transducer-train")
    return part.steps
