_slurm_cluster_found: "{{ _slurm_cluster_survey.found }}"
_slurm_cluster_is_controller: "{{ inventory_hostname == slurm_cluster_controller }}"
_slurm_cluster_is_node: "{{ inventory_hostname in slurm_cluster_nodes }}"
_slurm_cluster_daemons: >-
  {{ (['slurmctld'] if _slurm_cluster_is_controller else []) + (['slurmd'] if _slurm_cluster_is_node else []) }}
_slurm_cluster_packages: >-
  {{ ['munge', 'slurm-client'] + _slurm_cluster_daemons if ansible_facts.os_family == 'Debian'
     else ['munge', 'slurm'] + _slurm_cluster_daemons | map('regex_replace', '^', 'slurm-') }}
_slurm_cluster_defaults:
  ClusterName: "{{ slurm_cluster_name | lower }}"
  SlurmUser: slurm
  StateSaveLocation: /var/lib/slurm/slurmctld
  SlurmdSpoolDir: /var/lib/slurm/slurmd
  SelectType: select/cons_tres
  SelectTypeParameters: CR_Core_Memory
  GresTypes: gpu
  MpiDefault: none
  ReturnToService: 2
  ProctrackType: proctrack/{{ 'cgroup' if slurm_cluster_cgroups | bool else 'linuxproc' }}
  TaskPlugin: "{{ 'task/cgroup,task/affinity' if slurm_cluster_cgroups | bool else 'task/none' }}"
# The cgroup plugins are not optional, and the slurm_hooks role writes the others.
_slurm_cluster_reserved: >-
  (?i)(ProctrackType|TaskPlugin|Prolog|PrologFlags|Epilog|HealthCheck(Program|Interval)|PropagateResourceLimits\w*)\Z
_slurm_cluster_node_files:
  - /etc/slurm/gres.conf
  - /etc/slurm/cgroup.conf
  - /etc/systemd/system/slurmd.service.d/k2box-gpus.conf
_slurm_cluster_probes:
  slurmctld: scontrol ping | grep -q 'is UP'
  slurmd: scontrol show slurmd
_slurm_cluster_copy: /var/backups/k2box-slurm.conf
_slurm_cluster_silent: "{{ _slurm_cluster_answers.results | default([]) | selectattr('rc') }}"
_slurm_cluster_is_undone: "{{ ansible_play_hosts | map('extract', hostvars, '_slurm_cluster_broken') is any }}"
