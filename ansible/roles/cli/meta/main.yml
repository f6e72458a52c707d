galaxy_info:
  standalone: false
  description: Copy the k2box command from the controller
