"""Request logs: from lines of JSON to `Request` records."""
