- name: Look again, for the GPUs of a driver that was installed since the check
  ansible.builtin.import_tasks: survey.yml

- name: Compose slurm.conf, and look again for jobs that have started since the check
  ansible.builtin.import_tasks: compose.yml

# It comes first, since it marks this Slurm as the role's own even if the play is cut short.
- name: Write slurm.conf, and leave the lines outside this block alone
  ansible.builtin.blockinfile:
    path: /etc/slurm/slurm.conf
    marker: "# {mark} k2box's slurm_cluster role"
    block: "{{ _slurm_cluster_conf }}"
    insertbefore: BOF
    create: true
    mode: "0644"
  register: _slurm_cluster_written
  notify: slurm_cluster changed

- name: Install the packages
  ansible.builtin.include_tasks: packages.yml
  when: _slurm_cluster_found.programs is not superset(['munged', 'scontrol'] + _slurm_cluster_daemons)

- name: Describe the GPUs, and confine jobs to theirs
  when: _slurm_cluster_is_node
  block:
    - name: Make slurmd's drop-in folder
      ansible.builtin.file:
        path: /etc/systemd/system/slurmd.service.d
        state: directory
        mode: "0755"

    - name: Write the node's files
      ansible.builtin.template:
        src: "{{ item | basename }}.j2"
        dest: "{{ item }}"
        mode: "0644"
      loop: "{{ _slurm_cluster_node_files }}"
      register: _slurm_cluster_node_written
      notify: slurm_cluster changed

- name: Start the cluster
  when: not ansible_check_mode or _slurm_cluster_found.is_ours
  block:
    - name: Read the controller's munge key
      ansible.builtin.slurp:
        src: /etc/munge/munge.key
      delegate_to: "{{ slurm_cluster_controller }}"
      run_once: true # noqa: run-once[task]
      register: _slurm_cluster_key
      no_log: true

    - name: Give it to the other hosts
      ansible.builtin.copy:
        content: "{{ _slurm_cluster_key.content | b64decode }}"
        dest: /etc/munge/munge.key
        owner: munge
        group: munge
        mode: "0600"
      when: not _slurm_cluster_is_controller
      register: _slurm_cluster_key_copied
      no_log: true
      diff: false

    - name: Start munge
      ansible.builtin.systemd_service:
        name: munge
        enabled: true
        state: "{{ 'restarted' if _slurm_cluster_key_copied is changed else 'started' }}"

    - name: Apply the changes
      ansible.builtin.meta: flush_handlers

    - name: Start Slurm's daemons
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
        state: started
      loop: "{{ _slurm_cluster_daemons }}"
      register: _slurm_cluster_started
      ignore_errors: true # verify.yml reports it

- name: Note whether this host's Slurm was changed or started
  ansible.builtin.set_fact:
    _slurm_cluster_touched: >-
      {{ _slurm_cluster_written is changed or _slurm_cluster_node_written is changed
         or _slurm_cluster_started is changed or _slurm_cluster_started is failed }}

- name: Make sure that Slurm works with the change
  ansible.builtin.include_tasks: verify.yml
  when: >-
    not ansible_check_mode
    and ansible_play_hosts | map('extract', hostvars, '_slurm_cluster_touched') is any
