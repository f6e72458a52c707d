# The settings come first: they mark the package as this role's, even if the play is cut short.
- name: Make the folder of the settings
  ansible.builtin.file:
    path: "{{ _registry_secrets }}"
    state: directory
    mode: "0755"

- name: Write the settings
  ansible.builtin.template:
    src: config.yml.j2
    dest: /etc/docker/registry/config.yml
    mode: "0644"
  notify: registry changed

- name: Install the registry, without starting it
  ansible.builtin.apt:
    name: docker-registry
    install_recommends: false
    policy_rc_d: 101
    update_cache: "{{ not _registry_is_ours }}"
  when: _registry_is_ours or not ansible_check_mode # a fresh host may have no package lists

- name: Give it its files, and start it
  when: _registry_is_ours or not ansible_check_mode
  block:
    - name: Make the folder of the images
      ansible.builtin.file:
        path: "{{ registry_path }}"
        state: directory
        owner: docker-registry
        mode: "0750"

    - name: Copy the certificate and its key
      ansible.builtin.copy:
        src: "{{ item.value }}"
        dest: "{{ _registry_secrets }}/{{ item.key }}.pem"
        group: docker-registry
        mode: "0640"
      loop: "{{ {'certificate': registry_certificate, 'key': registry_key} | dict2items }}"
      when: registry_certificate | length > 0
      diff: false
      notify: registry changed

    - name: Make a login, if the inventory has none
      when: not registry_users
      no_log: true
      diff: false
      block:
        - name: Make its password, once
          ansible.builtin.copy:
            content: "{{ lookup('ansible.builtin.password', '/dev/null', length=32, chars='ascii_letters,digits') }}\n"
            dest: "{{ _registry_secrets }}/password"
            force: false
            mode: "0600"
          register: _registry_password_made

        - name: Read it
          ansible.builtin.slurp:
            src: "{{ _registry_secrets }}/password"
          register: _registry_password
          when: not (ansible_check_mode and _registry_password_made is changed)

    - name: Write the passwords' hashes
      ansible.builtin.template:
        src: htpasswd.j2
        dest: "{{ _registry_secrets }}/htpasswd"
        group: docker-registry
        mode: "0640"
      no_log: true
      diff: false
      notify: registry changed

    - name: Open or close the port for pushes
      ansible.builtin.include_tasks:
        file: "{{ 'open' if _registry_has_push_port else 'close' }}_push_port.yml"

    - name: Start the registry
      ansible.builtin.systemd_service:
        name: docker-registry
        enabled: true
        state: started
