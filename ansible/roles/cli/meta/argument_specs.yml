argument_specs:
  main: &spec
    short_description: Copy the k2box command from the controller
    options:
      cli_state:
        description: With `absent`, the role removes what it added. It refuses while jobs use k2box.
        type: str
        choices: [present, absent]
      cli_controller_python:
        description: A Python on the controller in which k2box is installed.
        type: str
      cli_slurm_bin:
        description: The folder of `squeue` and `scontrol`, which tell a removal what jobs are running.
        type: str
  check: *spec
