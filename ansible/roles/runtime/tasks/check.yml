- name: Look at the runtimes
  k2box_runtime_info:
    engine: "{{ runtime_engine }}"
    slurm_bin: "{{ k2box_slurm_bin | default(omit) }}"
  register: _runtime_survey
  no_log: true # Docker's settings may hold a proxy's password

- name: Refuse what cannot work
  ansible.builtin.fail:
    msg: "{{ item.problem }}"
  when: runtime_state == 'present' and item.found
  loop:
    - found: "{{ runtime_binds is string or runtime_binds | reject('match', '[/~$]') | length > 0 }}"
      problem: runtime_binds takes a list of full paths, like [/data].
    - found: "{{ runtime_engine == 'enroot' and 'enroot' not in _runtime_found.installed }}"
      problem: This node has no enroot, and the role does not build it. Install it, or choose apptainer.
    - found: "{{ _runtime_found.engine == 'docker' and _runtime_found.docker.settings is none }}"
      problem: /etc/docker/daemon.json does not hold a JSON object, so nothing can be merged. Correct it.
    - found: >-
        {{ _runtime_found.site_settings | length > 0
           and not _runtime_found.site_settings.startswith(_runtime_signature) }}
      problem: >-
        /etc/k2box/config.toml was not written by this role. Move its settings into the
        inventory (runtime_binds, site_cache_path, scratch_path), then remove the file.
    - found: >-
        {{ _runtime_found.engine == 'apptainer' and not _runtime_found.site_apptainer
           and ansible_facts.architecture != 'x86_64' }}
      problem: The locked Apptainer is built for x86_64. Install the distribution's on this node.
  loop_control:
    label: ""

- name: Refuse to remove Apptainer or the site settings under a job
  ansible.builtin.include_role:
    name: "{{ [role_path | dirname, 'cli'] | path_join }}"
    tasks_from: refuse_in_use
    apply: {tags: always}
  vars:
    _cli_removing: the runtime
    _cli_programs: "{{ ['k2box'] + (['apptainer'] if _runtime_found.has_our_apptainer else []) }}"
  when:
    - runtime_state == 'absent'
    - _runtime_found.has_our_apptainer or _runtime_found.site_settings.startswith(_runtime_signature)
