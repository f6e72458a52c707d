# Running jobs outlive both daemons. A change to the list of nodes needs a restart, not a reload.
- name: Restart Slurm's daemons
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: restarted
    daemon_reload: "{{ item == 'slurmd' and _slurm_cluster_node_written is changed }}"
  loop: "{{ _slurm_cluster_daemons }}"
  when: not ansible_check_mode
  failed_when: false # verify.yml reports it, and the host must stay in the play to get its old files
  listen: slurm_cluster changed
