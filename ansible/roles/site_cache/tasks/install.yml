- name: Install k2box, if this role runs alone
  ansible.builtin.include_role:
    name: "{{ [role_path | dirname, 'cli'] | path_join }}"
    apply: {tags: always}
  when: _cli_packed.stdout is not defined and site_cache_images | length > 0

- name: Read which runtime the site uses
  ansible.builtin.slurp:
    src: /etc/k2box/config.toml
  register: _site_cache_settings
  when: site_cache_images | length > 0
  failed_when: false # then it is Apptainer

- name: Fill the cache as its owner
  become: true
  become_user: "{{ site_cache_owner }}"
  block:
    - name: Make the folder, which only its owner may write
      ansible.builtin.file:
        path: "{{ site_cache_path }}"
        state: directory
        owner: "{{ site_cache_owner }}"
        mode: "{{ omit if _site_cache_entries else '0755' }}" # the admin may have narrowed it

    - name: Make a private folder for the login
      ansible.builtin.tempfile:
        state: directory
      when: _site_cache_lent | length > 0
      register: _site_cache_private
      changed_when: false

    - name: Lend the login and the certificate authority
      ansible.builtin.copy:
        src: "{{ item.value }}"
        dest: "{{ _site_cache_private.path }}/{{ item.key }}"
        mode: "0600"
      loop: "{{ _site_cache_lent }}"
      when: not ansible_check_mode
      diff: false
      changed_when: false

    - name: Pull and convert
      ansible.builtin.command:
        argv:
          - /usr/local/bin/k2box
          - pull
          - --json
          - --format={{ _site_cache_format }}
          - --site-cache={{ site_cache_path }}
          - "{{ item }}"
        expand_argument_vars: false
      environment: >-
        {{ dict(_site_cache_names | zip(_site_cache_names | map('regex_replace', '^', _site_cache_folder ~ '/')))
           | combine({'PATH': '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'}) }}
      vars:
        _site_cache_names: "{{ _site_cache_lent | map(attribute='key') }}"
        _site_cache_folder: "{{ _site_cache_private.path | default('') }}"
      loop: "{{ site_cache_images }}"
      when: not ansible_check_mode
      register: _site_cache_pulled
      changed_when: _site_cache_pulled.rc == 0 and (_site_cache_pulled.stdout | from_json).changed
  always:
    - name: Take the login back
      ansible.builtin.file:
        path: "{{ _site_cache_private.path }}"
        state: absent
      when: _site_cache_private.path is defined
      changed_when: false
