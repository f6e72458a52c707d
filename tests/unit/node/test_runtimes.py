import pytest
from tests.unit.roles.programs import program

from k2box.node.runtimes import default_runtime


@pytest.mark.parametrize(
    ("programs", "for_users", "for_the_role"),
    [
        ("", "apptainer", "apptainer"),
        ("apptainer enroot srun", "apptainer", "apptainer"),
        ("enroot", "enroot", "apptainer"),
        ("srun", "enroot", "enroot"),
    ],
)
def test_the_default(tmp_path, monkeypatch, programs, for_users, for_the_role):
    for name in programs.split():
        program(tmp_path / name, "echo ' --container-image=IMAGE'")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("K2BOX_HOME", str(tmp_path))
    assert (default_runtime(), default_runtime(can_install=True)) == (for_users, for_the_role)
