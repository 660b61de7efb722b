"""Sockets inside the daemon: owning them, and moving bytes over them cheaply."""
