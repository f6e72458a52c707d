"""Start, enter and remove the lab."""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys

from k2box.console import say
from k2box.errors import K2boxError
from k2box.tools.install import ensure_engine
from lab.cluster import CONTROLLER, DEFAULT_NAME, Lab, default_debian, default_name
from lab.machines import USER


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__, allow_abbrev=False)
    parser.add_argument("--name", default=default_name(), help="which lab (or set K2BOX_LAB)")
    actions = parser.add_subparsers(dest="action", required=True)
    up = actions.add_parser("up", help="start the machines if need be, and run site.yml")
    up.add_argument("--debian", default=default_debian(), help="the release of new machines")
    actions.add_parser("down", help="remove the machines, their network and their files")
    actions.add_parser("play", help="run site.yml with ansible-playbook's options", add_help=False)
    ssh = actions.add_parser("ssh", help="log in, or run a command")
    ssh.add_argument("--on", default=CONTROLLER, choices=(CONTROLLER, "node1", "node2"))
    ssh.add_argument("--root", action="store_true", help=f"as root, not as {USER}")
    ssh.add_argument("command", nargs=argparse.REMAINDER)
    args, rest = parser.parse_known_args()
    if rest and args.action != "play":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args, rest


def bring_up(lab: Lab, debian: str) -> int:
    if not lab.machines.running():
        lab.start(debian)
    elif (running := lab.run("cut -d. -f1 /etc/debian_version").stdout.strip()) != debian:
        raise K2boxError(
            f"the lab is up already, with Debian {running}",
            f"Remove it with `make lab-down`, or start another: make lab LAB=debian{debian}",
        )
    status = lab.play_aloud()
    if status == 0:
        named = "" if lab.machines.name == DEFAULT_NAME else f" --name {lab.machines.name}"
        say(f"The lab is up. Its /shared is {lab.shared}")
        say(f"  log in:  .venv/bin/python -m lab{named} ssh")
        lab.log_in()
        login = " ".join(f"{key}={shlex.quote(path)}" for key, path in lab.login_variables.items())
        say(f"  publish: {login} make push GPU=a40 REGISTRY={lab.registry}/speech")
    return status


def main() -> int:
    args, options = parse_arguments()
    lab = Lab(ensure_engine(), args.name)
    if args.action == "up":
        return bring_up(lab, args.debian)
    if args.action == "down":
        lab.machines.remove()
        return 0
    if not lab.machines.running():
        raise K2boxError(f"the lab {args.name!r} is not up", "Start it: make lab")
    if args.action == "play":
        return lab.play_aloud(*options)
    return subprocess.call(lab.machines.ssh(args.on, "root" if args.root else USER) + args.command)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except K2boxError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
