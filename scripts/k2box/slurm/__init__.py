"""Slurm jobs: `submit`, its batch script, and commands that reach into a running job."""
