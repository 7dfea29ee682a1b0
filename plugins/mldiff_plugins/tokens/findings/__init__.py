"""What the report holds: rows, figures, and the summary that brings them together."""
