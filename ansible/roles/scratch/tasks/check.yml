- name: Try the folder and the disk
  ansible.builtin.command:
    argv: ["{{ ansible_facts.python.executable }}", -I, "-", "{{ _scratch_wanted | to_json }}"]
    stdin: "{{ lookup('ansible.builtin.file', 'survey_scratch.py') }}"
    expand_argument_vars: false
  register: _scratch_survey
  check_mode: false
  changed_when: false

- name: Refuse what cannot be scratch
  ansible.builtin.fail:
    msg: "{{ _scratch_found.problem }}"
  when: _scratch_found.problem | length > 0

- name: Refuse to unmount the disk under a job
  ansible.builtin.include_role:
    name: "{{ [role_path | dirname, 'cli'] | path_join }}"
    tasks_from: refuse_in_use
    apply: {tags: always}
  vars:
    _cli_removing: scratch's disk
    _cli_programs: []
  when: scratch_state == 'absent' and scratch_device | length > 0 and _scratch_found.our_source | length > 0
