scratch_state: "{{ k2box_state | default('present') }}"
scratch_path: /scratch
scratch_filesystems: []
scratch_device: ""
scratch_format: false
scratch_slurm_bin: "{{ k2box_slurm_bin | default('/usr/bin') }}"
