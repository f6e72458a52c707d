- name: Stop serving the port for pushes
  ansible.builtin.systemd_service:
    name: "{{ _registry_push_unit }}"
    enabled: false
    state: stopped
  register: _registry_push_stopped
  failed_when: _registry_push_stopped is failed and 'Could not find' not in _registry_push_stopped.msg

- name: Remove its unit and its settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: ["/etc/systemd/system/{{ _registry_push_unit }}", "{{ _registry_secrets }}/push.yml"]
