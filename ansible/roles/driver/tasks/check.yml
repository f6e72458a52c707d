- name: Require usable settings
  ansible.builtin.assert:
    that:
      - driver_images is not string
      - driver_toolkit_version is match('([0-9][\w.~+-]*)?\Z')
      - not driver_install | bool or driver_packages | length > 0 or ansible_facts.distribution in ['Debian', 'Ubuntu', 'Rocky']
    fail_msg: >-
      driver_images takes a list, driver_toolkit_version a version like 1.17.8-1, and
      driver_install needs driver_packages on any system but Debian, Ubuntu and Rocky.
    quiet: true

- name: Look at the cards
  k2box_cards_info:
    images: "{{ driver_images }}"
  register: _driver_survey

- name: Refuse a node that cannot run the images
  ansible.builtin.fail:
    msg: "{{ _driver_verdict.problems }}"
  when:
    - driver_state == 'present'
    - _driver_verdict.problems | length > 0
    - not driver_install | bool or _driver_is_current | default(false)

- name: Say when there is nothing to check
  ansible.builtin.debug:
    msg: This node has no NVIDIA GPU, so no driver was checked.
  when: driver_state == 'present' and not _driver_verdict.has_cards

- name: Refuse to remove the packages under a job
  ansible.builtin.include_role:
    name: "{{ [role_path | dirname, 'cli'] | path_join }}"
    tasks_from: refuse_in_use
    apply: {tags: always}
  vars:
    _cli_removing: the driver's packages
    _cli_programs: []
  when:
    - driver_state == 'absent'
    - driver_install | bool or driver_fabric_manager | bool or driver_toolkit_version | length > 0
