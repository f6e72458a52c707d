- name: Restart the registry
  ansible.builtin.systemd_service:
    name: docker-registry
    state: restarted
  when: not ansible_check_mode
  listen: registry changed

- name: Wait until it listens
  ansible.builtin.wait_for:
    host: "{{ 'localhost' if registry_address in ['', '0.0.0.0', '::'] else registry_address }}"
    port: "{{ item }}"
    timeout: 30
    msg: The registry did not start. Read `journalctl -u docker-registry -u {{ _registry_push_unit }}`.
  loop: "{{ [registry_port, registry_push_port] | map('int') | select }}"
  when: not ansible_check_mode
  listen: registry changed
