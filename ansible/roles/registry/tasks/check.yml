- name: Read the registry's settings
  ansible.builtin.slurp:
    src: /etc/docker/registry/config.yml
  register: _registry_config
  failed_when: false
  no_log: true # the site's own may hold secrets

- name: Look at the folder of the images
  ansible.builtin.stat:
    path: "{{ registry_path }}"
    follow: true
    get_checksum: false
  register: _registry_folder

- name: List it, if it is root's
  ansible.builtin.find:
    paths: ["{{ registry_path }}"]
    file_type: any
    hidden: true
    excludes: lost+found
  register: _registry_listed
  when: _registry_folder.stat.exists and _registry_folder.stat.uid == 0

- name: Refuse what is unsafe or cannot work
  ansible.builtin.fail:
    msg: "{{ item.problem }}"
  when: registry_state == 'present' and item.found
  loop:
    - found: "{{ ansible_facts.os_family != 'Debian' }}"
      problem: The registry role needs Debian's or Ubuntu's docker-registry. Choose another host.
    - found: "{{ _registry_config.content is defined and not _registry_is_ours }}"
      problem: This host has a registry of its own. Use it as it is, and take the host out of the group `registry`.
    - found: "{{ not 0 < registry_port | int < 65536 or registry_path is not match('/[^/]') }}"
      problem: registry_port takes 1 to 65535, and registry_path a full path.
    - found: "{{ not 0 <= registry_push_port | int < 65536 or registry_push_port | int == registry_port | int }}"
      problem: registry_push_port takes a port other than registry_port, or 0.
    - found: "{{ not _registry_path_is_ours }}"
      problem: >-
        {{ registry_path }} is not the registry's, nor an empty folder that only root can write.
        The role would take it from its users. Set registry_path to a new folder.
    - found: >-
        {{ registry_users is not mapping
           or registry_users.keys() | reject('match', '[\w.@-]+\Z') | length > 0
           or registry_users.values() | reject('string') | length > 0
           or registry_users.values() | reject('match', '[ -~]{8,72}\Z') | length > 0 }}
      problem: registry_users maps plain user names to quoted passwords of 8 to 72 ASCII characters.
    - found: "{{ not _registry_on_loopback and not (registry_certificate and registry_key and registry_users) }}"
      problem: >-
        A registry that other hosts can reach needs TLS and a password.
        Set registry_certificate, registry_key and registry_users.
    - found: >-
        {{ (registry_certificate ~ registry_key) | length > 0
           and not (registry_certificate is file and registry_key is file) }}
      problem: registry_certificate and registry_key must both be files on the controller. Give their full paths.
  loop_control:
    label: ""
