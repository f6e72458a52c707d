"""Each check passes on a right outcome and fails on a wrong one."""

import pytest
from recipes import checks

from k2box.errors import CheckFailed


def test_files_must_exist_and_hold_something(tmp_path):
    check = checks.wrote("a.pt", "*.onnx")
    (tmp_path / "a.pt").write_text("x")
    with pytest.raises(CheckFailed, match="onnx is missing"):
        check("", tmp_path)
    (tmp_path / "b.onnx").touch()
    with pytest.raises(CheckFailed, match="or empty"):
        check("", tmp_path)
    (tmp_path / "b.onnx").write_text("x")
    assert check("", tmp_path) == "2 files"


def training_log(*losses):
    return "\n".join(
        f"loss[loss=1, over 9 frames], tot_loss[mmi_loss=0, loss={loss}, over 9 frames]"
        for loss in losses
    )


def test_a_falling_loss_passes():
    assert checks.loss_fell()(training_log(7, 8, 0.5), None) == "loss 7 to 0.5"


@pytest.mark.parametrize("losses", [(), (3,), (3, 3), (3, "nan"), ("inf", 3)])
def test_any_other_loss_fails(losses):
    with pytest.raises(CheckFailed):
        checks.loss_fell()(training_log(*losses), None)


def test_a_loss_that_was_never_used_fails():
    with pytest.raises(CheckFailed, match="mmi_loss"):
        checks.loss_fell("mmi_loss")(training_log(7, 1), None)


def test_wer_is_the_worst_sets_best():
    output = "scale_1\t2.5\tbest for clean\nscale_9\t90.0\nscale_1\t4.0\tbest for other\n"
    assert checks.low_wer(output, None) == "WER 4%"
    assert checks.low_wer("[test] %WER 0.42% [1 / 240]", None) == "WER 0.42%"


@pytest.mark.parametrize("output", ["Done!", "%WER 0.00% [0]\n%WER 100.00% [9]", "%WER nan% [0]"])
def test_a_high_or_missing_wer_fails(output):
    with pytest.raises(CheckFailed):
        checks.low_wer(output, None)


@pytest.fixture
def same_words(tmp_path):
    lines = ["a-0:\tref=['NO']", "a-0:\thyp=['RED', 'BLUE']", "mute-1:\thyp=[]"]
    (tmp_path / "recogs").write_text("\n".join(lines))
    return lambda sound, output: checks.same_words([sound], "recogs")(output, tmp_path)


@pytest.mark.parametrize(
    "output",
    [
        "x/a.wav:\nRED BLUE\n",
        "Reading x/a.wav\n12:00 INFO [p.py:1] x/a.wav\n12:00 INFO [p.py:2] red blue\n",
    ],
)
def test_the_checkpoints_words_pass(same_words, output):
    assert same_words("x/a.wav", output) == "the checkpoint's words"


@pytest.mark.parametrize(
    "output",
    ["", "x/a.wav:\n\n", "x/a.wav:\nBLUE RED\n", "x/a.wav:\nNO\n", "x/a.wav:\nRED RED BLUE\n"],
)
def test_other_words_fail(same_words, output):
    with pytest.raises(CheckFailed, match="but the checkpoint gave"):
        same_words("x/a.wav", output)


def test_silence_from_both_is_no_agreement(same_words):
    with pytest.raises(CheckFailed, match="holds no words"):
        same_words("mute.wav", "mute.wav:\n\n")


def test_a_script_must_reach_its_last_line():
    check = checks.printed("Finished", "agree")
    assert check("Finished", None) == "agree"
    with pytest.raises(CheckFailed):
        check("Started", None)
