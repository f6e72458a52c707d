"""An nvidia-smi that stands in for cards which the test machine does not have."""

import shlex

from k2box.engines.flags import mount_flag

A40 = ("NVIDIA A40", "8.6")
A100 = ("NVIDIA A100-SXM4-80GB", "8.0")
H100 = ("NVIDIA H100 80GB HBM3", "9.0")


def install_nvidia_smi(folder, *cards, driver="535.104.05", link="PXB"):
    """Returns the folder to put first on PATH. `link` joins every pair of cards."""
    query = ["index, uuid, name, driver_version, compute_cap"]
    names = [f"GPU{index}" for index in range(len(cards))]
    topology = ["\t".join(["", *names, "CPU Affinity"])]
    for index, (name, capability) in enumerate(cards):
        query.append(f"{index}, GPU-{index:08}, {name}, {driver}, {capability}")
        links = [" X " if other == index else link for other in range(len(cards))]
        topology.append("\t".join([names[index], *links, "0-31"]))
    return install_program(
        folder,
        "nvidia-smi",
        f"case $1 in\n  topo) printf '%s\\n' {shlex.join(topology)} ;;\n"
        f"  *) printf '%s\\n' {shlex.join(query)} ;;\nesac",
    )


def install_program(folder, name, script):
    program = folder / "bin" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return program.parent


def in_image(folder, *cards, **options):
    """The engine flags that show these cards inside a container."""
    program = install_nvidia_smi(folder, *cards, **options) / "nvidia-smi"
    return [mount_flag(program, "/usr/local/bin/nvidia-smi", read_only=True)]
