import pytest
from tests.unit.cache.stored import store

from k2box.cli import main


@pytest.mark.parametrize("text", ['{"results": [1, 2]}', '{"format": 1}', "notes"])
@pytest.mark.parametrize("force", [[], ["--force"]])
def test_an_unrelated_json_file_is_never_replaced(cache, tmp_path, refused, text, force):
    (tmp_path / "f.sif.json").write_text(text)
    assert "f.sif.json exists" in refused(
        "export", store(cache).name, "-o", tmp_path / "f.sif", *force
    )
    assert (tmp_path / "f.sif.json").read_text() == text and not (tmp_path / "f.sif").exists()


def test_the_description_of_a_removed_export_is_replaced(cache, tmp_path):
    for image in (store(cache, "1"), store(cache, "2")):
        assert main(["export", image.name, "-o", str(tmp_path / "f.sif")]) == 0
        assert image.digest in (tmp_path / "f.sif.json").read_text()
        (tmp_path / "f.sif").unlink()
