"""The audit on libraries from real nvcc, with cuobjdump as the witness."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.audit.kernels import compile_library, run_nvcc
from tests.unit.audit.builders import K2, report_on, wheel

from k2box.audit import Verdict
from k2box.audit.fatbin import read_containers
from k2box.audit.sources import FileSource
from k2box.tools.install import ensure_tool

NATIVE, PTX, CANNOT_RUN = Verdict.NATIVE, Verdict.PTX, Verdict.CANNOT_RUN

COMPILED = {
    "small86.o": (["sm_86"], {}),
    "large60.o": (["sm_60"], {"kernels": 40}),
    "ptx.so": (["compute_70"], {}),
    "specific.so": (["sm_90a", "compute_90a", "sm_100a"], {}),
    "lz4.so": (["sm_50", "sm_80", "compute_80"], {"flags": ["-Xfatbin=-compress-all"]}),
    "zstd.so": (["sm_120"], {"flags": ["-Xfatbin=-compress-all", "--compress-mode=size"]}),
    "separable.so": (["sm_86", "compute_86"], {"flags": ["-rdc=true"]}),  # as k2 is built
    "hostonly.so": (["sm_60", "sm_120", "compute_60"], {"kernels": 0}),
}
# nvcc's link step adds a stub for its own -arch, which is sm_52 unless one is given.
LINKED = {
    "stub52.so": (["small86.o"], []),
    "stub86.so": (["large60.o"], ["-arch=sm_86"]),
    "sliver.so": (["small86.o", "large60.o"], []),
}
LIBRARIES = [name for name in (*COMPILED, *LINKED) if name.endswith(".so")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")

    def compile_one(name):
        targets, options = COMPILED[name]
        compile_library(folder / name, *targets, **options)

    def link_one(name):
        objects, flags = LINKED[name]
        run_nvcc("-shared", *flags, *(folder / each for each in objects), "-o", folder / name)

    ensure_tool("nvcc-12.8")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_one, COMPILED))
        list(pool.map(link_one, LINKED))
    return folder


def listed_by_cuobjdump(path):
    """Every target in the file, from the headers that cuobjdump prints above each dump."""
    command = [ensure_tool("cuobjdump") / "bin/cuobjdump", "--dump-ptx", "--dump-elf", path]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    entries = re.findall(r"^Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)$", dump, re.MULTILINE)
    return sorted(f"{'sm' if kind == 'elf' else 'compute'}_{target}" for kind, target in entries)


@pytest.mark.parametrize("name", LIBRARIES)
def test_cuobjdump_finds_the_same_code(built, name):
    with (built / name).open("rb") as stream:
        containers = read_containers(FileSource(stream.fileno()))
    found = sorted(str(code) for container in containers for code in container.codes)
    assert found and found == listed_by_cuobjdump(built / name)


@pytest.mark.parametrize(
    ("name", "gpu", "verdict"),
    [
        ("small86.o", "8.6", NATIVE),
        ("stub52.so", "8.6", NATIVE),
        ("stub52.so", "8.9", NATIVE),
        ("stub52.so", "8.0", CANNOT_RUN),
        ("stub52.so", "5.2", CANNOT_RUN),
        ("stub86.so", "8.6", CANNOT_RUN),
        ("sliver.so", "8.6", CANNOT_RUN),
        ("sliver.so", "6.0", NATIVE),
        ("ptx.so", "9.0", PTX),
        ("ptx.so", "6.0", CANNOT_RUN),
        ("specific.so", "9.0", NATIVE),
        ("specific.so", "10.0", NATIVE),
        ("specific.so", "10.3", CANNOT_RUN),
        ("specific.so", "12.0", CANNOT_RUN),
        ("lz4.so", "5.2", NATIVE),
        ("lz4.so", "8.6", NATIVE),
        ("lz4.so", "9.0", PTX),
        ("lz4.so", "7.5", CANNOT_RUN),
        ("zstd.so", "12.0", NATIVE),
        ("zstd.so", "10.0", CANNOT_RUN),
        ("separable.so", "8.6", NATIVE),
        ("separable.so", "9.0", CANNOT_RUN),
        ("hostonly.so", "5.0", Verdict.NO_GPU_CODE),
    ],
)
def test_verdict(built, name, gpu, verdict):
    report = report_on(built / name, gpu)
    assert report.verdict is verdict
    assert len(report.warnings()) == (verdict is PTX)


def test_ptx_from_cuda_12_8_needs_its_driver(built):
    assert report_on(built / "ptx.so", "9.0").libraries[0].driver == "570.26"


def test_a_k2_wheel_for_another_card_is_refused(built, tmp_path):
    path = wheel(tmp_path / "k2.whl", {K2: (built / "stub86.so").read_bytes()})
    assert f"{K2} holds sm_60 only, and no PTX." in report_on(path, "8.6").error().details
    assert report_on(path, "6.0").error() is None
