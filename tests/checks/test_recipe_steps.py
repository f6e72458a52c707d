"""The gate shows that these checks pass on a sound image. Without its fix, each must fail."""

import zipfile
from pathlib import Path

import pytest
from tests.checks.box import SITE_PACKAGES, Box

from k2box.build.target import choose_target
from k2box.engines.flags import mount_flag
from k2box.fetch import fetch, path_of

PAYLOADS = Path(__file__).parent / "payloads"


@pytest.fixture(scope="module")
def unfixed(engine, image, tmp_path_factory):
    """The files of the backports as their wheels have them, and no FFmpeg 4 or sph2pipe."""
    box = Box(engine, image, tmp_path_factory.mktemp("unfixed"))
    target = choose_target("a40")
    wheels = {file.name: file for file in (*target.wheels, target.locked_k2)}
    flags = ["--user=0:0"]
    for backport in target.stack.backports.values():
        fetch([wheels[backport.package]], target.stack.python)
        with zipfile.ZipFile(path_of(wheels[backport.package])) as wheel:
            (member,) = (name for name in wheel.namelist() if name.endswith(backport.file))
            original = Path(wheel.extract(member, box.folder / "shipped"))
        flags.append(mount_flag(original, SITE_PACKAGES / backport.file, read_only=True))
    removal = f"rm {SITE_PACKAGES}/torchaudio/lib/libtorchaudio_ffmpeg.so /usr/local/bin/sph2pipe"
    return box.doctor(
        *("audio", "graphs", "decoding", "import-order", "training"),
        before=("sh", "-c", f'{removal} && exec "$@"', "sh"),
        flags=flags,
    )


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ("audio", "torchaudio.load on a.mp3"),
        ("audio", "torchaudio.load on a.m4a"),
        ("audio", "lhotse.Recording on a.m4a"),
        ("audio", "lhotse.Recording on shorten.sph"),
        ("graphs", "inappropriately modified"),
        ("decoding", "inappropriately modified"),
        ("import-order", "double free"),
        ("training", "TypeError"),
    ],
)
def test_a_missing_fix_is_caught(unfixed, check, complaint):
    assert unfixed[check]["status"] == "fail" and complaint in unfixed[check]["detail"]


@pytest.fixture(scope="module")
def sabotaged(engine, image, tmp_path_factory):
    box = Box(engine, image, tmp_path_factory.mktemp("sabotaged"))
    box.add(PAYLOADS / "sabotaged_steps.py")
    checks = ("features", "graphs", "losses", "decoding", "export")
    return box.doctor(*checks, before=("python", "sabotaged_steps.py"))


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ("features", "kaldifeat.Fbank differs from lhotse's fbank"),
        ("graphs", "did not notice that an FSA's labels were edited"),
        ("losses", "the MMI loss is"),
        ("decoding", "fast_beam_search decodes"),
        ("export", "ONNX fp16 model has no weights of that type"),
    ],
)
def test_a_silently_wrong_step_is_caught(sabotaged, check, complaint):
    assert sabotaged[check]["status"] == "fail" and complaint in sabotaged[check]["detail"]


def test_the_smaller_libraries_work_under_k2box_run(box):
    """Each wants to write a cache, and the image is read-only."""
    box.add(PAYLOADS / "small_libraries.py")
    done = box.launch("small_libraries.py")
    assert done.stdout == "语音/识别 (80, 257) (3, 2)\n", done.log
    assert (box.folder / "plot.png").read_bytes().startswith(b"\x89PNG")
