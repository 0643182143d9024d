"""One thin module per command. Each has `define(flags)` and `run(flags, arguments)`."""
