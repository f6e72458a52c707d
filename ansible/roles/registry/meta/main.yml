galaxy_info:
  standalone: false
  description: A site registry, from the distribution's docker-registry
