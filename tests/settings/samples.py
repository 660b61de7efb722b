OLLAMA = """\
features: {enabled: true}
model:
  provider: pi-ai
  route: ollama
  model: llama3.2
  apiKeyEnv: OLLAMA_API_KEY
  providers:
    ollama:
      api: openai-completions
      baseURL: http://127.0.0.1:11434/v1
      apiKeyEnv: OLLAMA_API_KEY
      models:
        - {id: llama3.2, contextWindow: 131072, maxTokens: 4096}
"""

# Made up, in the shapes that vendors use. Each holds SECRET_PART, which must never be shown.
SECRET_PART = "9fQ2xL7"
VENDOR_KEYS = [f"{prefix}Zt4{SECRET_PART}mB8vK1cR5nW3yH6d" for prefix in ("sk-", "sk-proj-", "gsk_", "hf_", "AIza")]
KEYS = [*VENDOR_KEYS, f"aB3{SECRET_PART}mB8vK1cR5nW3yH6dT0pXe4", f"sk-{SECRET_PART}"]


def with_route(keys="", url="http://127.0.0.1:9/v1", models="[{id: m}]"):
    """A config file whose route `p` has `keys`, from line 6."""
    lines = [f"baseURL: {url}", f"models: {models}", *keys.splitlines()]
    return "model:\n  providers:\n    p:\n" + "".join(f"      {line}\n" for line in lines)
