"""Reading `compat`, whose keys and types are the fields of a struct that the route's API supplies."""

import re
from typing import Any, Literal, get_args, get_origin

import msgspec

from provider_bridge.apis.routes import Compat
from provider_bridge.settings.values import Value, nearest

# Every key that pi-ai has for any API. Those that the route's API has no field for are ignored.
_PI_AI_KEYS = """
    allowEmptySignature cacheControlFormat chatTemplateArgs chatTemplateKwargs deferredToolsMode forceAdaptiveThinking
    maxTokensField requiresAssistantAfterToolResult requiresReasoningContentOnAssistantMessages requiresThinkingAsText
    requiresToolResultName sendSessionAffinityHeaders sessionAffinityFormat supportsCacheControlOnTools
    supportsDeveloperRole supportsEagerToolInputStreaming supportsExplicitPromptCacheMode supportsFinishReason
    supportsLongCacheRetention supportsOpenAIGrammarTools supportsReasoningEffort supportsStore supportsStrictMode
    supportsStrictTools supportsTemperature supportsThinkingTokenBudget supportsToolReferences supportsToolSearch
    supportsUsageInStreaming thinkingFormat zaiToolStream
"""


def unsupported(stated: Value, defaults: Compat) -> list[str]:
    """A remark for each key or choice that is not known here. A newer DSH may know it."""
    fields = msgspec.structs.fields(defaults)
    known = dict.fromkeys([*(field.encode_name for field in fields), *_PI_AI_KEYS.split()])
    # Switches all look alike, so suggesting the nearest would have the user change an unrelated one.
    remarks = [
        value.remark("is not a switch that is known here; remove it, or attach this provider through DSH")
        for key, value in stated.mapping().items()
        if re.fullmatch(r"(supports|requires)[A-Za-z]+", key) and not nearest(key, known, 0.9)
    ]
    remarks += stated.unknown_keys(known)
    for field in fields:
        value, choices = stated[field.encode_name], get_args(field.type)
        if get_origin(field.type) is Literal and value.text() not in (None, *choices):
            remarks.append(value.remark(f"must be one of {', '.join(choices)}"))
    return remarks


def read_compat(stated: Value, defaults: Compat) -> Compat:
    changes = {
        field.name: _read(stated[field.encode_name], field.type)
        for field in msgspec.structs.fields(defaults)
        if stated[field.encode_name].given
    }
    return msgspec.structs.replace(defaults, **changes)


def _read(value: Value, kind: Any) -> Any:
    if kind is bool:
        return value.boolean(False)
    if get_origin(kind) is Literal:
        return value.choice(get_args(kind))
    try:
        return msgspec.convert(value.json(), kind)
    except msgspec.ValidationError:  # whose message may quote the value
        raise value.error("is not in the form that it takes; see `compat` in docs/routes.md") from None
