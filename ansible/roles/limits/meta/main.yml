galaxy_info:
  standalone: false
  description: Shared memory, open files and locked memory
