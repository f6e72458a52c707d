_site_cache_is_writer: "{{ not site_cache_shared | bool or inventory_hostname == ansible_play_hosts | first }}"
_site_cache_lent: >-
  {{ {'REGISTRY_AUTH_FILE': site_cache_auth_file, 'SSL_CERT_FILE': site_cache_ca_file}
     | dict2items | selectattr('value') }}
_site_cache_format: >-
  {{ 'sqsh' if 'runtime = "enroot"' in _site_cache_settings.content | default('') | b64decode else 'sif' }}
_site_cache_entries: "{{ _site_cache_listed.files | default([]) | map(attribute='path') | map('basename') }}"
_site_cache_is_ours: >-
  {{ not _site_cache_stat.stat.exists
     or (_site_cache_stat.stat.isdir and _site_cache_stat.stat.pw_name | default('') == site_cache_owner
         and not _site_cache_stat.stat.wgrp and not _site_cache_stat.stat.woth
         and (_site_cache_entries | length == 0 or 'images-v1' in _site_cache_entries)) }}
