_slurm_hooks_is_node: "{{ inventory_hostname in slurm_hooks_nodes }}"
_slurm_hooks_found: "{{ _slurm_hooks_survey.found }}"
_slurm_hooks_folder: /usr/local/libexec/k2box
_slurm_hooks_site_failed: /var/lib/k2box-site-hook-failed # node_check.py reads it
_slurm_hooks_programs: [node-check, prolog, epilog, task-prolog, health-check]
_slurm_hooks_may_restart: "{{ slurm_hooks_restart_slurmd | bool and _slurm_hooks_found.slurmd.spares_jobs }}"
