cli_state: "{{ k2box_state | default('present') }}"
cli_controller_python: "{{ k2box_python | default(ansible_playbook_python) }}"
cli_slurm_bin: "{{ k2box_slurm_bin | default('/usr/bin') }}"
