galaxy_info:
  standalone: false
  description: Pull tested images into a cache that only the admin writes
