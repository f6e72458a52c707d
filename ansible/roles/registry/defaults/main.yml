registry_state: "{{ k2box_state | default('present') }}"
registry_address: 127.0.0.1
registry_port: 5000
registry_push_port: "{{ 0 if registry_users else registry_port | int + 1 }}"
registry_path: /var/lib/k2box-registry
registry_certificate: ""
registry_key: ""
registry_users: {}
