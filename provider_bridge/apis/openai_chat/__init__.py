"""OpenAI's Chat Completions, which most providers imitate."""
