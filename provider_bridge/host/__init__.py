"""Connecting a Libre WebUI to the daemon, and checking its two files."""
