"""The built-in plugins. Each is found through an entry point, like anyone else's."""
