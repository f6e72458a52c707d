- name: Write the settings and the unit of the port for pushes
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  vars:
    _registry_for_pushes: true
  loop:
    - {src: config.yml.j2, dest: "{{ _registry_secrets }}/push.yml"}
    - {src: "{{ _registry_push_unit }}.j2", dest: "/etc/systemd/system/{{ _registry_push_unit }}"}
  loop_control:
    label: "{{ item.dest }}"
  register: _registry_push_written
  notify: registry changed

- name: Start it
  ansible.builtin.systemd_service:
    name: "{{ _registry_push_unit }}"
    enabled: true
    state: started
    daemon_reload: "{{ _registry_push_written.results[1] is changed }}"
  when: not (ansible_check_mode and _registry_push_written is changed)

- name: Say how to push # noqa: no-handler
  ansible.builtin.debug:
    msg: >-
      Port {{ registry_port }} serves pulls. Push to port {{ registry_push_port }}, with a login
      {{ 'of registry_users' if registry_users else 'as k2box, whose password is in ' ~ _registry_secrets ~ '/password' }}.
  when: _registry_push_written is changed
