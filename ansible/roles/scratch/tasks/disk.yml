# The check has refused a disk that holds data, and a blank one without scratch_format.
- name: Format the blank disk
  community.general.filesystem:
    dev: "{{ scratch_device }}"
    fstype: ext4
  when: not _scratch_found.disk_filesystem

- name: Read its UUID, which stays when device names change
  ansible.builtin.command:
    argv: [blkid, --probe, --output=value, --match-tag=UUID, "{{ scratch_device }}"]
    expand_argument_vars: false
  register: _scratch_uuid
  check_mode: false
  changed_when: false
  failed_when: _scratch_uuid.rc != 0 and not ansible_check_mode

- name: Mount it, now and at boot
  ansible.posix.mount:
    src: UUID={{ _scratch_uuid.stdout }}
    path: "{{ scratch_path }}"
    fstype: "{{ _scratch_found.disk_filesystem or 'ext4' }}"
    opts: "{{ _scratch_mount_options }}"
    state: mounted

- name: Check the disk's own owner and mode, which show only once it is mounted
  when:
    - _scratch_found.disk_filesystem | length > 0 and not ansible_check_mode
    - _scratch_found.our_source != 'UUID=' ~ _scratch_uuid.stdout
  block:
    - name: Try the mounted disk
      k2box_scratch_info:
        path: "{{ scratch_path }}"
        filesystems: "{{ scratch_filesystems }}"
      register: _scratch_disk_survey
  rescue:
    - name: Unmount a disk that cannot be scratch
      ansible.posix.mount:
        path: "{{ scratch_path }}"
        state: "{{ item }}"
      loop: [unmounted, absent_from_fstab]

    - name: Refuse a disk that cannot be scratch
      ansible.builtin.fail:
        msg: >-
          With {{ scratch_device }} mounted: {{ _scratch_disk_survey.msg }}
          The disk is unmounted again, so mount it elsewhere to correct it.

- name: Open the new file system to users
  ansible.builtin.file:
    path: "{{ scratch_path }}"
    state: directory
    mode: "1777"
  when: not _scratch_found.disk_filesystem
