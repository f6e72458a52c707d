argument_specs:
  main: &spec
    short_description: Pull tested images into a cache that only the admin writes
    options:
      site_cache_state:
        description: With `absent`, the role removes what it added.
        type: str
        choices: [present, absent]
      site_cache_path:
        description: The cache's folder, new or empty. Removal deletes the images in it that no job is using.
        type: str
      site_cache_images:
        description: What to pull, like `registry.example.org/speech/k2box:a40`.
        type: list
        elements: str
      site_cache_shared:
        description: All hosts see the same folder, so one of them pulls. Otherwise each does.
        type: bool
      site_cache_owner:
        description: Who owns the cache, for a file system on which root cannot write.
        type: str
      site_cache_auth_file:
        description: A registry login on the controller, as `docker login` or `podman login` writes it.
        type: str
      site_cache_ca_file:
        description: The registry's certificate authority, on the controller.
        type: str
  check: *spec
