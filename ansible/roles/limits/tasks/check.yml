- name: Require limits that the system accepts
  ansible.builtin.assert:
    that:
      - limits_shm_percent | string is match('[0-9]+$') and 1 <= limits_shm_percent | int <= 100
      - limits_nofile | string is match('[0-9]+$') and 1024 <= limits_nofile | int <= 1048576
      - limits_memlock | string is match('(unlimited|[1-9][0-9]{1,11})$')
      - limits_engine_units is not string
      - limits_engine_units | reject('match', '[\w@.-]+[.]service$') | length == 0
    # Above the kernel's usual fs.nr_open, pam_limits would lock everyone out.
    fail_msg: >-
      A limit is out of range. limits_shm_percent takes 1 to 100, limits_nofile 1024 to 1048576,
      limits_memlock a number of KiB or `unlimited`, and limits_engine_units a list of services.
    quiet: true

- name: Measure /dev/shm as a percentage of RAM
  ansible.builtin.command:
    argv:
      - "{{ ansible_facts.python.executable }}"
      - -Ic
      - import os; print(100 * os.statvfs('/dev/shm').f_blocks // os.sysconf('SC_PHYS_PAGES'))
  register: _limits_shm_now
  when: limits_state == 'present'
  check_mode: false
  changed_when: false

- name: Refuse to shrink it under a job
  ansible.builtin.include_role:
    name: "{{ [role_path | dirname, 'cli'] | path_join }}"
    tasks_from: refuse_in_use
    apply: {tags: always}
  vars:
    _cli_removing: room from /dev/shm, which has {{ _limits_shm_now.stdout }}% of RAM (see limits_shm_percent),
    _cli_programs: []
  when: limits_state == 'present' and _limits_shm_now.stdout | int > limits_shm_percent | int
