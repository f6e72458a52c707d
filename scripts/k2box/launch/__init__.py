"""Starting a command in an image: the plan, the preflight, and an adapter for each runtime."""
