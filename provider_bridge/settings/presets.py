"""The providers that `add` knows by name."""

from typing import NamedTuple

from provider_bridge.apis.routes import DEFAULT_API


class Preset(NamedTuple):
    display_name: str
    url: str
    key_name: str
    api: str = DEFAULT_API
    sample: str = ""  # a pattern for the id of a cheap model to try

    @property
    def is_hosted(self) -> bool:
        """False for a server that the user runs, which has no fixed host and usually no key."""
        return self.url.startswith("https:")


PRESETS = {
    "openai": Preset("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "openai-responses", r"^gpt-.*-mini$"),
    "anthropic": Preset("Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic-messages", "haiku"),
    "deepseek": Preset("DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", sample="flash"),
    "openrouter": Preset("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", sample="/gpt-.*-mini$"),
    "gemini": Preset(
        "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", sample="flash-latest"
    ),
    "groq": Preset("Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", sample="instant|gpt-oss"),
    "mistral": Preset("Mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", sample="^mistral-small-latest"),
    "xai": Preset("xAI", "https://api.x.ai/v1", "XAI_API_KEY", sample="mini|fast"),
    "ollama": Preset("Ollama", "http://127.0.0.1:11434", "OLLAMA_API_KEY", "ollama"),
    "llama.cpp": Preset("llama.cpp", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY"),
    "vllm": Preset("vLLM", "http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
    "lmstudio": Preset("LM Studio", "http://127.0.0.1:1234/v1", "LMSTUDIO_API_KEY"),
}


def preset_name(name: str) -> str | None:
    """The preset of that name, ignoring case and punctuation, so that llamacpp and LM-Studio are found."""
    return {_letters(known): known for known in PRESETS}.get(_letters(name))


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
