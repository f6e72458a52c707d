"""Writes a NIST SPHERE file, or a part of one, as PCM in a WAV file.

lhotse and Kaldi-style recipes call LDC's sph2pipe, which no package registry has. This takes
the options that they use, and the desphere library decodes.
"""

from __future__ import annotations

import argparse
import array
import io
import re
import sys
from pathlib import Path

from desphere import DesphereError, SphereHeader, write_wav
from desphere.codecs import resolve_codec

_LONGEST_HEADER = 1 << 16


def _span(text: str) -> tuple[float, float | None]:
    match = re.fullmatch(r"([\d.]*(?:e-\d+)?):([\d.]*(?:e-\d+)?)", text)
    if not match:
        raise argparse.ArgumentTypeError("write it like 1.5:3, 1.5: or :3")
    return float(match[1] or 0), float(match[2]) if match[2] else None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sph2pipe", description=__doc__)
    parser.add_argument("-f", choices=("wav", "rif"), required=True, help="both mean WAV")
    parser.add_argument("-p", action="store_true", help="write PCM, as it always does")
    parser.add_argument("-c", type=int, metavar="N", help="only this channel, counted from 1")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("-t", type=_span, metavar="FROM:TO", help="only these seconds")
    part.add_argument("-s", type=_span, metavar="FROM:TO", help="only these samples")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, nargs="?", help="default: standard output")
    return parser


def _convert(args: argparse.Namespace) -> bytes:
    with args.input.open("rb") as file:
        header = SphereHeader.parse(file.read(_LONGEST_HEADER))
        channels, count = header.channel_count, header.sample_count
        if args.c is not None and not 1 <= args.c <= channels:
            raise DesphereError(f"it has {channels} channel(s), and -c asks for number {args.c}")
        start, end = args.t or args.s or (0, None)
        scale = header.sample_rate if args.t else 1
        first = round(start * scale)
        last = count if end is None else min(count, round(end * scale))
        if first > last:
            raise DesphereError(f"the part starts at sample {first}, and ends at {last}")

        # lhotse asks for each utterance of a long recording, so read only that where we can.
        skipped = 0 if "shorten" in header.sample_coding else first
        stored_frame = channels * header.sample_n_bytes
        file.seek(header.header_size + skipped * stored_frame)
        size = -1 if "shorten" in header.sample_coding else (last - first) * stored_frame
        bits, pcm = resolve_codec(header).decode(header, file.read(size))

    samples = array.array({16: "h", 32: "i"}[bits], pcm)
    samples = samples[(first - skipped) * channels : (last - skipped) * channels]
    if len(samples) != (last - first) * channels:
        raise DesphereError(f"it is cut off: its header promises {count} samples")
    if args.c:
        samples, channels = samples[args.c - 1 :: channels], 1
    wav = io.BytesIO()
    write_wav(
        wav,
        channels=channels,
        sample_rate=header.sample_rate,
        bits_per_sample=bits,
        data=samples.tobytes(),
    )
    return wav.getvalue()


def main() -> int:
    args = _parser().parse_intermixed_args()
    try:
        wav = _convert(args)
        if args.output:
            args.output.write_bytes(wav)
        else:
            sys.stdout.buffer.write(wav)
    except (DesphereError, OSError, ValueError) as error:
        print(f"sph2pipe: cannot convert {args.input}: {error}", file=sys.stderr)
        return 1
    return 0
