galaxy_info:
  standalone: false
  description: A new Slurm cluster, from the distribution's packages
