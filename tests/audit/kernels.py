"""Small CUDA libraries, compiled by the locked nvcc."""

import os
import subprocess

from k2box.tools.install import ensure_tool


def run_nvcc(*arguments):
    programs = ensure_tool("nvcc-12.8") / "bin"
    # nvcc calls the g++ that was locked beside it.
    environment = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
    command = [programs / "nvcc", "-Xcompiler=-fPIC", "-Wno-deprecated-gpu-targets", *arguments]
    subprocess.run(command, env=environment, check=True)


def compile_library(output, *targets, kernels=1, flags=()):
    """A shared library, or an object file if `output` ends in .o.

    Targets are machine code, as in "sm_60" or "sm_90a", or PTX, as in "compute_60".
    """
    source = output.with_name(f"{output.name}.cu")
    source.write_text("".join(_kernel(number) for number in range(kernels)))
    codes = [f"-gencode=arch={each.replace('sm', 'compute')},code={each}" for each in targets]
    run_nvcc("-c" if output.suffix == ".o" else "-shared", *codes, *flags, source, "-o", output)
    return output


def _kernel(number):
    return f"""
        static __global__ void scale{number}(float *x) {{ x[threadIdx.x] *= {number + 2}; }}
        __attribute__((weak)) void launch{number}(float *x) {{ scale{number}<<<1, 32>>>(x); }}
    """
