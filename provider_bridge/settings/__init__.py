"""Settings: the config file, the variables and the keys, and how edits to them are noticed."""
