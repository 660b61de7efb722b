"""Checking a request's bytes, in turns, for either door."""

from provider_bridge.protocol import limits
from provider_bridge.protocol.request_rules import check_messages, parse_request
from provider_bridge.protocol.requests import Request
from provider_bridge.wire.turns import give_way, in_turns


async def checked_request(body: bytearray) -> Request:
    is_large = len(body) > 4 * limits.MIB
    if is_large:
        await give_way()
    request = parse_request(body)
    if is_large:
        await give_way()
    await in_turns(check_messages, request.messages)
    return request
