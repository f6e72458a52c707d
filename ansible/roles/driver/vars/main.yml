_driver_verdict: "{{ _driver_survey.found }}"
_driver_open: "{{ _driver_verdict.open_modules }}"
_driver_is_debian: "{{ ansible_facts.os_family == 'Debian' }}"
_driver_usual_packages:
  Debian:
    - linux-headers-amd64
    - nvidia-{{ 'open-' if _driver_open else '' }}kernel-dkms
    - nvidia-driver
    - nvidia-smi
    - libcuda1
  Ubuntu: ["nvidia-driver-{{ driver_branch }}-server{{ '-open' if _driver_open else '' }}"]
  Rocky:
    - kernel-devel-matched
    - "@nvidia-driver:{{ driver_branch }}-{{ 'open' if _driver_open else 'dkms' }}"
_driver_packages: "{{ driver_packages or _driver_usual_packages[ansible_facts.distribution] }}"
_driver_fabric_package: >-
  {{ 'nvidia-fabricmanager-' ~ driver_branch if ansible_facts.distribution == 'Ubuntu'
     else 'nvidia-fabricmanager' if _driver_is_debian else 'nvidia-fabric-manager' }}
_driver_version_sign: "{{ '=' if _driver_is_debian else '-' }}"
# They work only at one and the same version.
_driver_toolkit_packages:
  - nvidia-container-toolkit
  - nvidia-container-toolkit-base
  - libnvidia-container-tools
  - libnvidia-container1
