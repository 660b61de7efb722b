"""Ollama's native API. Unlike the other APIs that Ollama serves, it can refuse a prompt that is too long."""
