_registry_signature: "# Written by k2box's registry role."
_registry_is_ours: "{{ (_registry_config.content | default('') | b64decode).startswith(_registry_signature) }}"
_registry_on_loopback: "{{ registry_address is match('(127([.][0-9]+){3}|::1|localhost)\\Z') }}"
_registry_secrets: /etc/docker/registry/k2box
_registry_has_push_port: "{{ registry_push_port | int > 0 }}"
_registry_push_unit: k2box-registry-push.service
_registry_logins: "{{ registry_users or {'k2box': _registry_password.content | default('') | b64decode | trim} }}"
_registry_path_is_ours: >-
  {{ not _registry_folder.stat.exists or _registry_folder.stat.pw_name | default('') == 'docker-registry'
     or (_registry_folder.stat.isdir and _registry_folder.stat.uid == 0 and _registry_listed.matched == 0
         and not _registry_folder.stat.wgrp and not _registry_folder.stat.woth) }}
