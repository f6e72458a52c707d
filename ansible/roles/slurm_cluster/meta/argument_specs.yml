argument_specs:
  main: &spec
    short_description: A new Slurm cluster, from the distribution's packages
    options:
      slurm_cluster_state:
        description: With `absent`, the role removes what it added. It refuses while Slurm has jobs.
        type: str
        choices: [present, absent]
      slurm_cluster_name:
        description: The cluster's name. Slurm does not let it change later.
        type: str
      slurm_cluster_controller:
        description: The host that runs slurmctld.
        type: str
      slurm_cluster_nodes:
        description: The hosts that run jobs. Any other host of the play gets Slurm's commands only.
        type: list
        elements: str
      slurm_cluster_address:
        description: This host's address, if the others cannot resolve its name.
        type: str
      slurm_cluster_cpus:
        description: The CPUs that this node offers. With 0, all that it has.
        type: int
      slurm_cluster_gpu_devices:
        description: The device files of the GPUs that this node offers. With none, every /dev/nvidiaN.
        type: list
        elements: str
      slurm_cluster_cgroups:
        description: Confine each job to its GPUs, cores and memory.
        type: bool
      slurm_cluster_trusted_users:
        description: Accept that jobs can use each other's GPUs, so that cgroups may be turned off.
        type: bool
      slurm_cluster_settings:
        description: More settings for slurm.conf, by name. They win over the role's.
        type: dict
  check: *spec
