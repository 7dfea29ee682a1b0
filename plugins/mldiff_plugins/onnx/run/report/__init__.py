"""The sections, metrics and headline of a comparison with `--run`."""
