- name: Install or remove
  ansible.builtin.include_tasks:
    file: "{{ 'install' if site_cache_state == 'present' else 'remove' }}.yml"
  when: site_cache_path | length > 0 and _site_cache_is_writer and _site_cache_is_ours
