"""The image's sph2pipe, called as lhotse and Kaldi-style scripts call it. Sample n holds n."""

import json
from pathlib import Path

import pytest
from tests.checks.box import Box

SAMPLES = {
    "-f wav -p -t 0.5:0.5005 two.sph": [[n, -n] for n in range(4000, 4004)],
    "two.sph -f wav -c 2 -p": [-n for n in range(8000)],
    "-f rif -c 1 -s 7998: two.sph": [7998, 7999],
    "-f wav -c 1 -t 0.99975:5 two.sph": [7998, 7999],
    "-f wav -p -t 6.25e-05:0.00025 shorten.sph": [1, 2, 3],
}
COMPANDED = {law: f"-f wav -p {law}.sph" for law in ("ulaw", "alaw")}
ERRORS = {
    "-f wav -c 3 two.sph": "it has 2 channel(s)",
    "-f wav -t 2: two.sph": "the part starts at sample 16000, and ends at 8000",
    "-f wav -t soon two.sph": "write it like 1.5:3",
    "-f wav cut.sph": "it is cut off",
    "-f wav text.sph": "not a NIST SPHERE file",
    "-f wav gone.sph": "No such file",
    "-f au two.sph": "invalid choice",
}


@pytest.fixture(scope="module")
def outcomes(engine, image, tmp_path_factory):
    box = Box(engine, image, tmp_path_factory.mktemp("spheres"))
    box.add(Path(__file__).parent / "payloads/spheres.py")
    done = box.run("python", "spheres.py", *SAMPLES, *COMPANDED.values(), *ERRORS)
    assert done.returncode == 0, done.log
    return json.loads(done.stdout)


@pytest.mark.parametrize("line", SAMPLES)
def test_samples(outcomes, line):
    assert outcomes[line] == SAMPLES[line]


@pytest.mark.parametrize("law", COMPANDED)
def test_companded_samples_are_those_of_libsndfile(outcomes, law):
    assert outcomes[COMPANDED[law]] == outcomes[f"libsndfile {law}"]


@pytest.mark.parametrize("line", ERRORS)
def test_errors(outcomes, line):
    assert ERRORS[line] in outcomes[line] and "Traceback" not in outcomes[line]
