"""The `priorlab` command: one small file a subcommand."""
