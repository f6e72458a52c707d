galaxy_info:
  standalone: false
  description: The container runtime, the k2box command and its site settings
