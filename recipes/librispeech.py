"""LibriSpeech: the data, a zipformer, a streaming zipformer, and the MMI recipe."""

from __future__ import annotations

from recipes.checks import loss_fell, low_wer, printed, same_words, wrote
from recipes.common import BATCHES, MODEL, add_corpus
from recipes.steps import Part, Step

FOLDER = "egs/librispeech/ASR"
LANG = "data/lang_bpe_500"
TOKENS = f"--tokens {LANG}/tokens.txt"
WORDS = f"--words {LANG}/words.txt"
SOUNDS = [f"download/LibriSpeech/test-clean/6/1/6-1-000{number}.flac" for number in range(3)]
DATA, GRAPHS = "librispeech/prepare", "librispeech/prepare_mmi"

EPOCHS = 7
LAST = f"--epoch {EPOCHS} --avg 2"
SUFFIX = f"epoch-{EPOCHS}-avg-2"
# The model has to learn the words for decoding to be judged. Masking would hide them, and small
# batches give it more steps.
TRAINING = f"{BATCHES} --max-duration 4 --full-libri 0 --enable-spec-aug 0 --enable-musan 0"
SCHEDULE = "--base-lr 0.1 --lr-batches 400 --ref-duration 0.01 --average-period 5"
TRAIN = f"./zipformer/train.py {TRAINING} {SCHEDULE}"
PRECISIONS = {"fp32": "onnx", "fp16": "fp16.onnx", "int8": "int8.onnx"}

TWO_GPUS = "icefall's ranks use NCCL, so two of them need two GPUs"


def data() -> list[Step]:
    part = Part("librispeech", FOLDER)
    add_corpus(part, "flac")
    made = wrote("data/fbank/librispeech_cuts_train-all-shuf.jsonl.gz", f"{LANG}/bpe.model")
    part.add("prepare", "./prepare.sh", made, "musan")
    graphs = [f"{lang}/{name}.pt" for lang in (LANG, "data/lang_phone") for name in ("HLG", "LG")]
    made = wrote(*graphs, f"{LANG}/HLG.fst", "data/lm_training_bpe_500/sorted_lm_data.pt")
    part.add("prepare_lm", "./prepare_lm.sh", made, "prepare")
    # It rewrites words.txt, so whatever reads a graph waits for it.
    part.add("prepare_mmi", "./prepare_mmi.sh", wrote(f"{LANG}/P.fst.txt"), "prepare_lm")
    return part.steps


def transducer_files(exp: str, suffix: str, ending: str) -> dict[str, str]:
    return {name: f"{exp}/{name}-{suffix}.{ending}" for name in ("encoder", "decoder", "joiner")}


def transducer_options(exp: str, suffix: str, ending: str = "onnx") -> str:
    files = transducer_files(exp, suffix, ending)
    return " ".join(f"--{name}-model-filename {path}" for name, path in files.items())


def all_precisions(exp: str, suffix: str) -> list[str]:
    endings = PRECISIONS.values()
    return [path for end in endings for path in transducer_files(exp, suffix, end).values()]


def zipformer() -> list[Step]:
    part = Part("librispeech", FOLDER)
    add, exp = part.add, "zipformer/exp"
    model = f"{MODEL} --use-ctc 1"
    trained = f"{model} {LAST}"

    add("train", f"{TRAIN} {model} --num-epochs {EPOCHS}", loss_fell(), DATA)
    add(
        "train-two-ranks",
        f"{TRAIN} {model} --num-epochs 2 --world-size 2 --exp-dir zipformer/exp-two-ranks",
        wrote("zipformer/exp-two-ranks/epoch-2.pt"),
        DATA,
        skip_on={"only supported with GPUs": TWO_GPUS, "invalid device ordinal": TWO_GPUS},
    )
    add(
        "train-rnn-lm",
        "python ../../../icefall/rnn_lm/train.py --num-epochs 3 --use-fp16 0 --batch-size 40 "
        "--embedding-dim 32 --hidden-dim 32 --num-layers 1 --lr 0.01",
        loss_fell(),
        GRAPHS,
    )

    def decode(script: str, method: str, *needs: str, options: str = "") -> None:
        command = f"./zipformer/{script}.py {trained} --decoding-method {method} {options}"
        add(f"{script}/{method}", command, low_wer, "train", *needs)

    for method in ("greedy_search", "beam_search", "modified_beam_search", "fast_beam_search"):
        decode("decode", method)
    for method in ("nbest", "nbest_oracle", "nbest_LG"):
        decode("decode", f"fast_beam_search_{method}", GRAPHS, options="--num-paths 20")
    lm = (
        "--lm-exp-dir rnn_lm/exp --lm-epoch 2 --rnn-lm-embedding-dim 32 --rnn-lm-hidden-dim 32 "
        "--rnn-lm-num-layers 1"
    )
    for method in ("lm_shallow_fusion", "LODR", "lm_rescore", "lm_rescore_LODR"):
        options = f"{lm} --lm-scale 0.1"
        decode("decode", f"modified_beam_search_{method}", "train-rnn-lm", options=options)
    for method in (
        *("ctc-greedy-search", "ctc-decoding", "ctc-prefix-beam-search"),
        *("1best", "nbest", "nbest-oracle", "nbest-rescoring"),
    ):
        decode("ctc_decode", method, GRAPHS)
    # The method before it writes G_4_gram.pt.
    four_gram = "librispeech/ctc_decode/nbest-rescoring"
    decode("ctc_decode", "whole-lattice-rescoring", four_gram)

    for name, script, files in (
        ("export", "export.py", [f"{exp}/pretrained.pt"]),
        ("export-jit", "export.py --jit 1", [f"{exp}/jit_script.pt"]),
        ("export-onnx", "export-onnx.py --fp16 1", all_precisions(exp, SUFFIX)),
        (
            "export-onnx-ctc",
            "export-onnx-ctc.py --fp16 1",
            [f"{exp}/model.{ending}" for ending in PRECISIONS.values()],
        ),
    ):
        add(name, f"./zipformer/{script} {trained}", wrote(*files), "train")

    def infer(name: str, command: str, like: str, *needs: str) -> None:
        # These scripts decode a frame or two of a batch's padding, which can add a word.
        sounds = SOUNDS[:1] if name.endswith("/ctc-decoding") else SOUNDS
        check = same_words(sounds, f"{exp}/{like.partition('/')[2]}/recogs-*")
        add(name, f"./zipformer/{command} {' '.join(sounds)}", check, f"librispeech/{like}", *needs)

    greedy, ctc, hlg = "decode/greedy_search", "ctc_decode/ctc-decoding", "ctc_decode/1best"
    checkpoint = f"--checkpoint {exp}/pretrained.pt {model} {TOKENS}"
    jit = f"{exp}/jit_script.pt"
    for method in ("greedy_search", "modified_beam_search", "fast_beam_search"):
        command = f"pretrained.py {checkpoint} --method {method}"
        infer(f"pretrained/{method}", command, f"decode/{method}", "export")
    command = f"jit_pretrained.py --nn-model-filename {jit} {TOKENS}"
    infer("jit_pretrained", command, greedy, "export-jit")
    graphs = f"--HLG {LANG}/HLG.pt --words-file {LANG}/words.txt --G data/lm/G_4_gram.pt"
    for method in ("ctc-decoding", "1best", "whole-lattice-rescoring"):
        options, like = f"{graphs} --method {method}", ctc if method == "ctc-decoding" else hlg
        command = f"pretrained_ctc.py {checkpoint} {options}"
        infer(f"pretrained_ctc/{method}", command, like, "export", four_gram)
        command = f"jit_pretrained_ctc.py --model-filename {jit} {TOKENS} {options}"
        infer(f"jit_pretrained_ctc/{method}", command, like, "export-jit", four_gram)
    for precision, ending in PRECISIONS.items():
        command = f"onnx_pretrained.py {transducer_options(exp, SUFFIX, ending)} {TOKENS}"
        infer(f"onnx_pretrained/{precision}", command, greedy, "export-onnx")
        command = f"onnx_pretrained_ctc.py --nn-model {exp}/model.{ending} {TOKENS}"
        infer(f"onnx_pretrained_ctc/{precision}", command, ctc, "export-onnx-ctc")
    for graph, table, like in (("H", TOKENS, ctc), ("HL", WORDS, hlg), ("HLG", WORDS, hlg)):
        script = f"onnx_pretrained_ctc_{graph}"
        command = f"{script}.py --nn-model {exp}/model.onnx --{graph} {LANG}/{graph}.fst {table}"
        infer(script, command, like, "export-onnx-ctc")

    command = f"./zipformer/onnx_decode.py {transducer_options(exp, SUFFIX)} {TOKENS}"
    add("onnx_decode", command, low_wer, "export-onnx")
    models = transducer_files(exp, SUFFIX, "onnx")
    options = " ".join(f"--onnx-{name}-filename {path}" for name, path in models.items())
    command = f"./zipformer/onnx_check.py --jit-filename {jit} {options}"
    agree = printed("Finished checking ONNX models", "ONNX and TorchScript agree")
    add("onnx_check", command, agree, "export-onnx", "export-jit")
    return part.steps


def streaming() -> list[Step]:
    part = Part("streaming", FOLDER)
    add, exp = part.add, "zipformer/exp-streaming"
    model = f"{MODEL} --use-ctc 1 --causal 1 --chunk-size 16 --left-context-frames 64"
    trained = f"{model} --exp-dir {exp} {LAST}"
    suffix = f"{SUFFIX}-chunk-16-left-64"
    jit = f"{exp}/jit_script_chunk_16_left_64.pt"

    add("train", f"{TRAIN} {model} --exp-dir {exp} --num-epochs {EPOCHS}", loss_fell(), DATA)
    add("decode", f"./zipformer/decode.py {trained}", low_wer, "train")
    command = f"./zipformer/ctc_decode.py {trained} --decoding-method ctc-greedy-search"
    add("ctc_decode", command, low_wer, "train", GRAPHS)
    for method in ("greedy_search", "modified_beam_search", "fast_beam_search"):
        command = f"./zipformer/streaming_decode.py {trained} --decoding-method {method}"
        add(f"streaming_decode/{method}", command, low_wer, "train")

    for name, script, files in (
        ("export-jit", "export.py --jit 1", [jit]),
        ("export-onnx", "export-onnx-streaming.py --fp16 1", all_precisions(exp, suffix)),
        (
            "export-onnx-ctc",
            "export-onnx-streaming-ctc.py --fp16 1",
            [f"{exp}/ctc-{suffix}.{ending}" for ending in PRECISIONS.values()],
        ),
        (
            "export-as-non-streaming",
            "export-streaming-as-non-streaming-onnx.py",
            [*transducer_files(exp, SUFFIX, "onnx").values()],
        ),
    ):
        add(name, f"./zipformer/{script} {trained}", wrote(*files), "train")

    def infer(name: str, command: str, export: str, repeats: bool = False) -> None:
        is_ctc = export.endswith("ctc")
        method = "ctc-greedy-search" if is_ctc else "greedy_search"
        check = same_words(SOUNDS[:1], f"{exp}/{method}/recogs-*", repeats=repeats)
        decode = "ctc_decode" if is_ctc else "decode"
        add(name, f"./zipformer/{command} {SOUNDS[0]}", check, export, decode)

    command = f"jit_pretrained_streaming.py --nn-model-filename {jit} {TOKENS}"
    infer("jit_pretrained", command, "export-jit")
    for precision, ending in PRECISIONS.items():
        command = f"onnx_pretrained-streaming.py {transducer_options(exp, suffix, ending)} {TOKENS}"
        infer(f"onnx_pretrained/{precision}", command, "export-onnx")
        file = f"{exp}/ctc-{suffix}.{ending}"
        command = f"onnx_pretrained-streaming-ctc.py --model-filename {file} {TOKENS}"
        # The script merges repeated tokens only within a chunk.
        infer(f"onnx_pretrained_ctc/{precision}", command, "export-onnx-ctc", repeats=True)
    options = f"--nn-model {exp}/ctc-{suffix}.onnx --HLG {LANG}/HLG.fst {WORDS}"
    command = f"onnx_pretrained_ctc_HLG_streaming.py {options}"
    infer("onnx_pretrained_ctc_HLG", command, "export-onnx-ctc")
    command = f"onnx_pretrained.py {transducer_options(exp, SUFFIX)} {TOKENS}"
    infer("onnx_pretrained/as-non-streaming", command, "export-as-non-streaming")
    return part.steps


def mmi() -> list[Step]:
    part = Part("mmi", FOLDER)
    exp = "zipformer_mmi/exp"
    model = (
        "--num-encoder-layers 1,1 --feedforward-dims 96,96 --nhead 2,2 --encoder-dims 64,64 "
        "--attention-dims 32,32 --encoder-unmasked-dims 64,64 --cnn-module-kernels 7,7 "
        "--zipformer-downsampling-factors 1,2"
    )
    train = f"./zipformer_mmi/train.py {model} {TRAINING}"
    part.add("warm-up", f"{train} --num-epochs 1", loss_fell("ctc_loss"), GRAPHS)
    command = f"python -m k2box_recipes.end_warm_up {exp}/epoch-1.pt {exp}/epoch-2.pt"
    part.add("end-warm-up", command, wrote(f"{exp}/epoch-2.pt"), "warm-up")
    command = f"{train} --start-epoch 3 --num-epochs 3"
    part.add("train", command, loss_fell("mmi_loss"), "end-warm-up")
    return part.steps


def steps() -> list[Step]:
    return [*data(), *zipformer(), *streaming(), *mmi()]
