# For any role's removal. `_cli_removing` says what is to go. `_cli_programs` lists the programs
# whose users it would break; with none, it would break any job.
- name: Look for jobs that the removal would break
  ansible.builtin.command:
    argv: "{{ [ansible_facts.python.executable, '-I', '-', cli_slurm_bin] + _cli_programs }}"
    stdin: "{{ lookup('ansible.builtin.file', 'survey_use.py') }}"
    expand_argument_vars: false
  register: _cli_users
  check_mode: false
  changed_when: false

- name: Refuse to break them
  ansible.builtin.fail:
    msg: >-
      Removing {{ _cli_removing }} would break {{ (_cli_users.stdout | from_json)[:5] | join(', ') }}.
      Drain this node and wait for them, or end them. Then run this again.
  when: _cli_users.stdout | from_json | length > 0
  any_errors_fatal: true # a job may span nodes, and use the site cache
