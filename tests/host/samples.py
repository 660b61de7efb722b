SETTINGS = """\
# Réglages 🔧
trace: false

# nativeProvider:
#   socketPath: /an/example.sock

model:
  provider: libre-webui  # the default
  model: ''
"""

PACKAGES = ["llm", "session", "session-projection", "system-prompt", "tools", "agent", "agent-loop"]

BRIDGE_ROW = """\
- id: libre-webui-bridge
  name: './engine-plugin.js'
"""

COMPOSITION = f"""\
# ── The engine 🚂 ──
{"".join(f"- name: '@deepseek-ai/dsh-{package}'{chr(10)}" for package in PACKAGES)}
{BRIDGE_ROW}
# Sessions, unless switched off
- name: '@deepseek-ai/dsh-session-persistence-jsonl'
  disabled: !!js process.env.NO_SESSIONS === '1'
  config:
    root: !!js "process.env.STORE ?? './sessions'"  # relative

- id: libre-webui-llm-adapter
  name: './llm-adapter.js'
"""
