slurm_cluster_state: "{{ k2box_state | default('present') }}"
slurm_cluster_name: k2box
slurm_cluster_controller: "{{ groups.slurm_controller | default([]) | first | default('') }}"
slurm_cluster_nodes: "{{ groups.compute | default([]) }}"
slurm_cluster_address: ""
slurm_cluster_cpus: 0
slurm_cluster_gpu_devices: []
slurm_cluster_cgroups: true
slurm_cluster_trusted_users: false
slurm_cluster_settings: {}
