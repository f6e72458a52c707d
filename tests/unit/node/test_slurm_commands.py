from k2box.node.slurm_commands import ask


def test_no_variable_narrows_the_answer_or_changes_the_cluster(program, monkeypatch):
    program("squeue", "env | grep ^S")
    for name in ("SLURM_CLUSTERS", "SLURM_JOB_ID", "SQUEUE_USERS", "SLURM_CONF", "SLURM_JWT"):
        monkeypatch.setenv(name, "x")
    passed = {line for line in ask("squeue").split() if line.startswith(("SLURM", "SQUEUE"))}
    assert passed == {"SLURM_CONF=x", "SLURM_JWT=x"}


def test_a_failed_or_missing_command_gives_no_answer(program):
    program("squeue", "echo 7; exit 1")
    assert ask("squeue") is None and ask("no-such-command") is None
