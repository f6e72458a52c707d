"""Where the processes of a stuck job are waiting: `find` them, `dump` them, `group` the dumps."""
