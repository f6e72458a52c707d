"""Installs the locked programs, such as Podman and Apptainer."""
