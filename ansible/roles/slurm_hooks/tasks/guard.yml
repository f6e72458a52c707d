# slurm.conf must be the same everywhere, and Slurm drains a node whose prolog is missing.
- name: Sum up the hosts that have a slurm.conf # noqa: jinja[invalid]
  ansible.builtin.set_fact:
    _slurm_hooks_editor: "{{ _slurm_hooks_surveys | selectattr('edits') | map(attribute='host') | first | default('') }}"
    _slurm_hooks_ready: "{{ _slurm_hooks_surveys | map(attribute='node_names') | flatten }}"
    _slurm_hooks_missed: >-
      {{ (_slurm_hooks_needed + groups.login | default([])) | difference(ansible_play_hosts)
         | union(_slurm_hooks_needed | difference(_slurm_hooks_surveys | map(attribute='host') | list)
                 if slurm_hooks_state == 'present' else []) | sort }}
  vars:
    _slurm_hooks_needed: "{{ slurm_hooks_nodes + groups.slurm_controller | default([]) }}"
    _slurm_hooks_surveys: >-
      {{ ansible_play_hosts | map('extract', hostvars, ['_slurm_hooks_survey', 'found']) | selectattr('conf') | list }}
  run_once: true # noqa: run-once[task]

- name: Refuse to edit slurm.conf on only some hosts
  ansible.builtin.fail:
    msg: >-
      slurm.conf must be the same everywhere, and the play has not reached, or found no slurm.conf on,
      {{ _slurm_hooks_missed[:5] | join(', ') }}. Correct those hosts, and run it on all hosts.
  when: _slurm_hooks_editor | length > 0 and _slurm_hooks_missed | length > 0
  run_once: true # noqa: run-once[task]

- name: Compare the play with Slurm's own list of nodes
  when: _slurm_hooks_editor | length > 0 and slurm_hooks_state == 'present'
  run_once: true # noqa: run-once[task]
  block:
    - name: Ask for the list
      ansible.builtin.command:
        argv: ["{{ slurm_hooks_slurm_bin }}/sinfo", --all, --Node, --noheader, --format=%N]
      environment:
        SLURM_CONF: "{{ hostvars[_slurm_hooks_editor | default('') or inventory_hostname]._slurm_hooks_survey.found.conf }}"
      delegate_to: "{{ _slurm_hooks_editor | default('') or inventory_hostname }}"
      register: _slurm_hooks_listed
      until: _slurm_hooks_listed is succeeded # a new controller takes a moment
      retries: 3
      delay: 2
      check_mode: false
      changed_when: false

    - name: Refuse to name hooks that some nodes lack
      ansible.builtin.fail:
        msg: >-
          Slurm has nodes that did not get the hooks, and would drain them:
          {{ _slurm_hooks_lacking[:5] | join(', ') }}. Add them to the group `compute`.
      vars:
        _slurm_hooks_lacking: "{{ _slurm_hooks_listed.stdout.split() | difference(_slurm_hooks_ready) | sort }}"
      when: _slurm_hooks_lacking | length > 0
