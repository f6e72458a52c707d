- name: Compose slurm.conf, once for all hosts
  ansible.builtin.set_fact:
    _slurm_cluster_conf: "{{ lookup('ansible.builtin.template', 'slurm.conf.j2') | trim }}"
  run_once: true # noqa: run-once[task]

- name: Have Slurm read a changed slurm.conf, and look for jobs that it would end
  k2box_conf_change_info:
    old: "{{ _slurm_cluster_found.block }}"
    new: "{{ _slurm_cluster_conf }}"
    is_controller: "{{ _slurm_cluster_is_controller }}"
  when: _slurm_cluster_found.block not in ['', _slurm_cluster_conf]
  any_errors_fatal: true # it must be the same on every host
