galaxy_info:
  standalone: false
  description: A node-local folder in which each job gets its own
