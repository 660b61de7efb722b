"""Direct routes: OpenAI-compatible endpoints, reached without DSH."""
