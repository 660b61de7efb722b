"""Model calls over a private Unix socket."""

__version__ = "0.1.0"
