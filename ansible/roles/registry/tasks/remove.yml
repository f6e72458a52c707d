- name: Remove the registry that this role set up, and keep its images
  when: _registry_is_ours
  block:
    - name: Close the port for pushes
      ansible.builtin.import_tasks: close_push_port.yml

    - name: Remove the certificate, the key and the passwords
      ansible.builtin.file:
        path: "{{ _registry_secrets }}"
        state: absent

    - name: Remove the package
      ansible.builtin.apt:
        name: docker-registry
        state: absent
        purge: true

    - name: Remove the settings
      ansible.builtin.file:
        path: /etc/docker/registry/config.yml
        state: absent

    - name: Remove the folders that are now empty
      ansible.builtin.command:
        cmd: find {{ registry_path | quote if _registry_path_is_ours else '' }} /etc/docker/registry /etc/docker -maxdepth 0 -empty -print -delete
      register: _registry_emptied
      changed_when: _registry_emptied.stdout | length > 0
      failed_when: false # some may not exist
