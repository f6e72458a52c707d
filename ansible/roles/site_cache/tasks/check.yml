- name: Refuse what cannot work
  ansible.builtin.fail:
    msg: "{{ item.problem }}"
  when: item.found
  loop:
    - found: "{{ (site_cache_path ~ site_cache_images | join) | length > 0 and site_cache_path is not match('/[^/]') }}"
      problem: Set site_cache_path to the full path of a folder that all nodes see, like /shared/k2box.
    - found: "{{ site_cache_images is string or site_cache_images | reject('match', '\\w[\\w.:-]*/[\\w./:@-]+\\Z') | length > 0 }}"
      problem: site_cache_images takes a list of names like registry.example.org/speech/k2box:a40.
    - found: "{{ _site_cache_lent | map(attribute='value') | reject('file') | length > 0 }}"
      problem: site_cache_auth_file and site_cache_ca_file name files on the controller. Give their full paths.
  loop_control:
    label: ""

# On every host, since another one fills the cache if the first is refused.
- name: Look at the folder as the cache's owner
  become: true
  become_user: "{{ site_cache_owner }}"
  when: site_cache_path | length > 0
  block:
    - name: Read its owner and mode
      ansible.builtin.stat:
        path: "{{ site_cache_path }}"
        follow: true
        get_attributes: false
        get_checksum: false
        get_mime: false
      register: _site_cache_stat

    - name: List it
      ansible.builtin.find:
        paths: ["{{ site_cache_path }}"]
        file_type: any
        hidden: true
        excludes: lost+found
      register: _site_cache_listed
      when: _site_cache_stat.stat.exists

- name: Refuse to take over a folder
  ansible.builtin.fail:
    msg: >-
      {{ site_cache_path }} is not a site cache, nor an empty folder that only {{ site_cache_owner }} can write.
      The role would take it from its users. Set site_cache_path to a new folder, in one that only the admin writes.
  when: site_cache_state == 'present' and site_cache_path | length > 0 and not _site_cache_is_ours
