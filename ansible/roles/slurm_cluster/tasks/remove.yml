- name: Remove the Slurm that this role set up
  when: _slurm_cluster_found.is_ours
  block:
    - name: Make the folder of backups
      ansible.builtin.file: # noqa: risky-file-permissions
        path: "{{ _slurm_cluster_copy | dirname }}"
        state: directory

    - name: Keep a copy of slurm.conf, which may hold the admin's own lines
      ansible.builtin.copy:
        src: /etc/slurm/slurm.conf
        remote_src: true
        dest: "{{ _slurm_cluster_copy }}"
        backup: true # of an earlier cluster's copy
        mode: "0600"
      when: not ansible_check_mode

    - name: Say where it is
      ansible.builtin.debug:
        msg: A copy of slurm.conf stays in {{ _slurm_cluster_copy }}.

    - name: Stop the daemons
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: false
        state: stopped
      loop: "{{ _slurm_cluster_daemons + ['munge'] }}"
      register: _slurm_cluster_stopped
      failed_when: _slurm_cluster_stopped is failed and 'Could not find' not in _slurm_cluster_stopped.msg

    - name: Purge the packages
      ansible.builtin.apt:
        name: "{{ _slurm_cluster_packages + ['slurm-wlm-basic-plugins'] }}"
        state: absent
        purge: true
      when: ansible_facts.os_family == 'Debian'

    - name: Remove the packages
      ansible.builtin.dnf:
        name: "{{ _slurm_cluster_packages }}"
        state: absent
      when: ansible_facts.os_family == 'RedHat'

    - name: Remove the key, the state and the settings
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ _slurm_cluster_node_files + ['/etc/munge/munge.key', '/var/lib/slurm', '/etc/slurm/slurm.conf'] }}"

    - name: Remove the folders that are now empty
      ansible.builtin.command:
        cmd: find /etc/slurm /etc/munge /etc/systemd/system/slurmd.service.d -maxdepth 0 -empty -print -delete
      register: _slurm_cluster_emptied
      changed_when: _slurm_cluster_emptied.stdout | length > 0
      failed_when: false # some may not exist
