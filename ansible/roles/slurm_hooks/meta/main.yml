galaxy_info:
  standalone: false
  description: Prolog, epilog, node check and limit propagation, for any Slurm
