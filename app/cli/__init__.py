"""One module per command. Each imports the engine lazily, so that `--help` is fast."""
