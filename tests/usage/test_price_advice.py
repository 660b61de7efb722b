"""A budget's refusal of an unpriced model gives a fix that needs no second one."""

import re

from provider_bridge.protocol.chunks import Usage
from tests.usage.test_budgets import refusal, start

BUDGET = "budgets: [{per: day, cost: 5}]\n"


def lines_to_add(message):
    return "\n".join(re.findall(r"currency: \w+|tariffs: \{.*", message))


async def test_the_first_tariff_keeps_list_prices_counted(books, nursery):
    nursery.start_soon(books.configure(BUDGET).ledger.run)
    books.configure(BUDGET + lines_to_add(await refusal(books, "p", "m")))
    await start(books, provider="p", model="gpt-4o-2024-08-06", vendor="openai")


async def test_a_local_server_is_made_free_once_for_all_its_models(books):
    books.configure(BUDGET + lines_to_add(await refusal(books.configure(BUDGET), "llama.cpp", "one")))
    books.end(await start(books, "llama.cpp", "another"), usage=Usage(1, 1, None, 10))
    assert books.total()["cost"] == "0"


async def test_a_later_tariff_does_not_repeat_the_section(books):
    settings = BUDGET + "currency: EUR\ntariffs:\n  other: {m: {input: 1, output: 1}}\n"
    message = await refusal(books.configure(settings), "p", "m")
    assert lines_to_add(message) == ""
    books.configure(settings + "  " + message[message.index('"p": {') :])
    await start(books, "p", "m")
