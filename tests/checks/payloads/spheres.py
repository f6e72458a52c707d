"""Prints, as JSON, the samples that sph2pipe gives for each command line, or its error."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy
import soundfile

from k2box.checks.workloads.audio import shortened_sphere

ramp = numpy.arange(8000, dtype="int16")
soundfile.write("two.sph", numpy.stack([ramp, -ramp], 1), 8000, format="NIST", endian="BIG")
Path("shorten.sph").write_bytes(shortened_sphere(ramp.tolist()))
Path("cut.sph").write_bytes(Path("two.sph").read_bytes()[:5000])
Path("text.sph").write_text("not audio")

outcomes = {}
for law in ("ulaw", "alaw"):
    soundfile.write(f"{law}.sph", (ramp - 4000) * 8, 8000, format="NIST", subtype=law)
    outcomes[f"libsndfile {law}"] = soundfile.read(f"{law}.sph", dtype="int16")[0].tolist()
for line in sys.argv[1:]:
    done = subprocess.run(["sph2pipe", *line.split()], capture_output=True)
    if done.returncode:
        outcomes[line] = done.stderr.decode()
    else:
        outcomes[line] = soundfile.read(io.BytesIO(done.stdout), dtype="int16")[0].tolist()
print(json.dumps(outcomes))
