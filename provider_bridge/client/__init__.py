"""The Python client. Import its names from `provider_bridge` itself."""
