import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k2box.cache.flatten import flatten
from k2box.errors import CheckFailed

FOLDER = None


def archive(entries):
    """Values are a file's text, FOLDER, "-> symbolic link's target" or "=> hard link's target"."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for path, value in entries.items():
            entry, content = tarfile.TarInfo(path), b""
            entry.uid, entry.mtime, entry.mode = 1000, 1_600_000_000, 0o751
            if value is FOLDER:
                entry.type = tarfile.DIRTYPE
            elif value.startswith(("-> ", "=> ")):
                entry.type = tarfile.SYMTYPE if value[0] == "-" else tarfile.LNKTYPE
                entry.linkname = value[3:]
            else:
                content = value.encode()
                entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def layer_of(data):
    return lambda: (data[start : start + 700] for start in range(0, len(data), 700))


@pytest.fixture
def merge(tmp_path):
    def merge(*archives):
        output = io.BytesIO()
        flatten(list(map(layer_of, archives)), output, tmp_path)
        return tarfile.open(fileobj=io.BytesIO(output.getvalue()))

    return merge


def tree(tar):
    def value(entry):
        if entry.issym():
            return f"-> {entry.linkname}"
        return FOLDER if entry.isdir() else tar.extractfile(entry).read().decode()

    assert len(set(tar.getnames())) == len(tar.getnames())
    return {entry.name: value(entry) for entry in tar}


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        ({"a": "1", "b": "1"}, {"./a": "2"}, {"a": "2", "b": "1"}),
        ({"d": FOLDER, "d/a": "1", "b": "1"}, {".wh.d": ""}, {"b": "1"}),
        ({"d/a": "1"}, {"d/b": "2", "d/.wh..wh..opq": ""}, {"d/b": "2"}),
        ({"d": FOLDER, "d/a": "1"}, {"d": "-> e"}, {"d": "-> e"}),
        ({"d": "-> /etc"}, {"d/a": "2"}, {"d/a": "2"}),
        ({}, {"d": "-> /etc", "d/a": "2"}, {"d": "-> /etc"}),
        ({}, {"../../a": "2", "/b": "2"}, {"a": "2", "b": "2"}),
        ({"a": "1", "b": "=> a", "c": "=> b"}, {"a": "2"}, {"a": "2", "b": "1", "c": "1"}),
        ({"a": "1"}, {"b": "=> a"}, {"a": "1", "b": "1"}),
        ({".dockerenv": ""}, {"é" * 120: "2"}, {"é" * 120: "2"}),
    ],
    ids=[
        "the upper file wins",
        "whiteout",
        "opaque folder",
        "a link replaces a folder",
        "a folder replaces a link",
        "nothing is written through a link",
        "nothing leaves the root",
        "hard links outlive their replaced target",
        "a hard link to a lower layer",
        "long names stay, and the engine's marker goes",
    ],
)
def test_layers_merge(merge, lower, upper, expected):
    assert tree(merge(archive(lower), archive(upper))) == expected


def test_modes_and_times_stay_and_root_owns_all(merge):
    (entry,) = merge(archive({"a": "1"}))
    assert (entry.mode, entry.mtime, entry.uid) == (0o751, 1_600_000_000, 0)


def test_a_broken_layer_is_refused(merge):
    with pytest.raises(CheckFailed, match="hard link to /missing"):
        merge(archive({"a": "=> missing"}))
    with pytest.raises(CheckFailed, match="not a sound tar archive"):
        merge(archive({"a": "1" * 2000})[:1024])
    with pytest.raises(CheckFailed, match="not a sound tar archive"):
        merge(b"not a tar archive" * 100)


def flat(folder, prefix=""):
    entries = {}
    for name, value in folder.items():
        entries[prefix + name] = FOLDER if isinstance(value, dict) else value
        if isinstance(value, dict):
            entries.update(flat(value, f"{prefix}{name}/"))
    return entries


def applied(lower, upper):
    """The image specification's rules, from the bottom up, on nested dictionaries."""
    kept = {} if ".wh..wh..opq" in upper or not isinstance(lower, dict) else lower
    result = {name: value for name, value in kept.items() if f".wh.{name}" not in upper}
    for name, value in upper.items():
        if not name.startswith(".wh."):
            result[name] = applied(result.get(name), value) if isinstance(value, dict) else value
    return result


def folders(depth):
    file = st.sampled_from(["1", "2", "-> a"])
    child = file | folders(depth - 1) if depth else file
    whiteouts = dict.fromkeys([".wh.a", ".wh..wh..opq"], st.just(""))
    return st.fixed_dictionaries({}, optional={"a": child, "b": child, **whiteouts})


@given(st.lists(folders(2), min_size=2, max_size=4))
def test_reading_from_the_top_equals_applying_from_the_bottom(merge, layers):
    expected = {}
    for layer in layers:
        expected = applied(expected, layer)
    assert tree(merge(*(archive(flat(layer)) for layer in layers))) == flat(expected)
