"""Public helpers that several plugins need. Import the module you want; this one imports nothing."""
