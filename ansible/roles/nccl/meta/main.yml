galaxy_info:
  standalone: false
  description: NCCL's settings, from the node's GPU topology
