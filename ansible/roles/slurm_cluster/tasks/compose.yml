- name: Compose slurm.conf, once for all hosts
  ansible.builtin.set_fact:
    _slurm_cluster_conf: "{{ lookup('ansible.builtin.template', 'slurm.conf.j2') | trim }}"
  run_once: true # noqa: run-once[task]

- name: Try a changed slurm.conf before it replaces the old one
  when: _slurm_cluster_found.block not in ['', _slurm_cluster_conf]
  any_errors_fatal: true # it must be the same on every host
  block:
    - name: Have Slurm read it, and look for jobs that it would end
      ansible.builtin.command:
        argv: ["{{ ansible_facts.python.executable }}", -I, -c, "{{ lookup('ansible.builtin.file', 'judge_conf.py') }}"]
        stdin: "{{ _slurm_cluster_change | to_json }}"
        expand_argument_vars: false
      register: _slurm_cluster_judged
      check_mode: false
      changed_when: false

    - name: Refuse it
      ansible.builtin.fail:
        msg: "{{ _slurm_cluster_judged.stdout | from_json | join(' ') }}"
      when: _slurm_cluster_judged.stdout | from_json | length > 0
