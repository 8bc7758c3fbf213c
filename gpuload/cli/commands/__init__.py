"""One module for each subcommand. Each has a ``command``, which is found by itself."""
