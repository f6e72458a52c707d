# For any role's removal. `_cli_removing` says what is to go. `_cli_programs` lists the programs
# whose users it would break; with none, it would break any job.
- name: Look for jobs that the removal would break
  k2box_users_info:
    slurm_bin: "{{ cli_slurm_bin }}"
    programs: "{{ _cli_programs }}"
  register: _cli_users

- name: Refuse to break them
  ansible.builtin.fail:
    msg: >-
      Removing {{ _cli_removing }} would break {{ _cli_users.found[:5] | join(', ') }}.
      Drain this node and wait for them, or end them. Then run this again.
  when: _cli_users.found | length > 0
  any_errors_fatal: true # a job may span nodes, and use the site cache
