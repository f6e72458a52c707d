- name: Look at the k2box command
  ansible.builtin.stat:
    path: /usr/local/bin/k2box
    get_attributes: false
    get_checksum: false
    get_mime: false
  register: _cli_command

- name: Require a supported system, and no other k2box in the way
  ansible.builtin.fail:
    msg: "{{ item.problem }}"
  when: cli_state == 'present' and item.found
  loop:
    - found: "{{ _cli_command.stat.exists and not _cli_is_ours }}"
      problem: /usr/local/bin/k2box was installed some other way. Remove it, then run this again.
    - found: "{{ ansible_facts.python_version is version('3.9', '<') }}"
      problem: k2box needs Python 3.9 or later as the node's python3. Upgrade the node.
    - found: "{{ ansible_facts.os_family not in ['Debian', 'RedHat'] }}"
      problem: The roles are written for Debian, Ubuntu and Rocky Linux.
  loop_control:
    label: ""

- name: Refuse to remove it under a job
  ansible.builtin.import_tasks: refuse_in_use.yml
  vars:
    _cli_removing: k2box
    _cli_programs: [k2box]
  when: cli_state == 'absent' and _cli_is_ours

- name: Pack k2box on the controller
  ansible.builtin.command:
    argv: ["{{ cli_controller_python }}", "{{ role_path }}/files/pack_k2box.py"]
  delegate_to: localhost
  become: false
  run_once: true # noqa: run-once[task]
  when: cli_state == 'present'
  register: _cli_packed
  check_mode: false
  changed_when: false
