argument_specs:
  main: &spec
    short_description: A site registry, from the distribution's docker-registry
    options:
      registry_state:
        description: With `absent`, the role removes what it added.
        type: str
        choices: [present, absent]
      registry_address:
        description: The address to listen on. Any but loopback needs TLS and a user.
        type: str
      registry_port:
        description: The port to listen on.
        type: int
      registry_push_port:
        description: >-
          A second port, which takes pushes and needs a login. `registry_port` is then read-only, and
          needs none. With 0 there is one port, on which pulls need a login too.
        type: int
      registry_path:
        description: Where the images are kept, in a new or empty folder. Removal leaves them.
        type: str
      registry_certificate:
        description: A PEM certificate chain, on the controller.
        type: str
      registry_key:
        description: Its private key, on the controller. It may be encrypted with ansible-vault.
        type: str
      registry_users:
        description: Passwords by user name. Keep them in ansible-vault. With none, the role makes one login.
        type: raw
        no_log: true
  check: *spec
