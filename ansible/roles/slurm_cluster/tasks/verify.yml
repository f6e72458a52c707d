# systemd calls a daemon started even if it exits a moment later.
- name: Wait until the daemons answer
  ansible.builtin.shell: # noqa: command-instead-of-module
    cmd: |
      for _ in $(seq 30); do
        systemctl is-active --quiet {{ item }} || break
        {{ _slurm_cluster_probes[item] }} && sleep 1 && systemctl is-active --quiet {{ item }} && exit
        sleep 1
      done >/dev/null
      journalctl --unit={{ item }} --lines=8 --output=cat
      exit 1
  loop: "{{ _slurm_cluster_daemons }}"
  register: _slurm_cluster_answers
  changed_when: false
  failed_when: false

- name: Note those that do not
  ansible.builtin.set_fact:
    _slurm_cluster_dead: "{{ _slurm_cluster_silent | map(attribute='item') }}"
    _slurm_cluster_broken: "{{ _slurm_cluster_silent | map(attribute='item') | intersect(_slurm_cluster_found.running) }}"

- name: Undo a change that stopped a daemon, on every host
  when: _slurm_cluster_is_undone and _slurm_cluster_found.block | length > 0
  block:
    - name: Put the old slurm.conf back
      ansible.builtin.blockinfile:
        path: /etc/slurm/slurm.conf
        marker: "# {mark} k2box's slurm_cluster role"
        block: "{{ _slurm_cluster_found.block }}"

    - name: Put the node's old files back
      ansible.builtin.copy:
        content: "{{ item.value }}"
        dest: "{{ item.key }}"
        mode: "0644"
      loop: "{{ _slurm_cluster_found.node_files | dict2items }}"
      loop_control:
        label: "{{ item.key }}"

    - name: Restart the daemons with them
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: restarted
      loop: "{{ _slurm_cluster_daemons }}"

- name: Fail the play
  ansible.builtin.fail:
    msg: >-
      {{ (_slurm_cluster_dead | join(' and ') or "Another host's daemon") ~ ' did not start.' }}
      {{ 'The old slurm.conf is back. Correct slurm_cluster_settings.' if _slurm_cluster_is_undone else '' }}
      {{ _slurm_cluster_silent | map(attribute='stdout') | join(' ') }}
  when: _slurm_cluster_is_undone or _slurm_cluster_dead | length > 0
