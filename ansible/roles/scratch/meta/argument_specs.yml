argument_specs:
  main: &spec
    short_description: A node-local folder in which each job gets its own
    options:
      scratch_state:
        description: With `absent`, the role removes what it added.
        type: str
        choices: [present, absent]
      scratch_path:
        description: The folder. One that exists keeps its owner and mode.
        type: str
      scratch_filesystems:
        description: The file systems that count as node-local. With none, those that k2box knows.
        type: list
        elements: str
      scratch_device:
        description: A disk to mount there.
        type: str
      scratch_format:
        description: Make an ext4 file system on that disk, if it is blank.
        type: bool
      scratch_slurm_bin:
        description: The folder of `squeue`, which tells the sweeper what jobs exist.
        type: str
  check: *spec
