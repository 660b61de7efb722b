"""Other loads and every interface, each at its usual size and at ten times that, to show gaps and bad growth."""

import asyncio
import ssl
import tempfile
from contextlib import ExitStack
from functools import partial

import click
import trio
import trustme

from benchmarks import commands, contenders, load, pairs
from benchmarks.contenders import MODEL, PROVIDER
from benchmarks.dsh import SERVERS
from benchmarks.tables import at_scales, heading, repeated, row
from provider_bridge import Client, user
from provider_bridge.protocol.identities import native_id
from tests.support.dsh import ADAPTER_PLUGIN, DrivenHost
from tests.support.host import message

LINE = 'A line of a "long" file.\n' * 80


def agent_tools(count):
    properties = {f"option{n}": {"type": "string", "description": "What this option does. " * 5} for n in range(7)}
    parameters = {"type": "object", "properties": properties}
    return [{"name": f"tool{n}", "description": "What it does. " * 15, "parameters": parameters} for n in range(count)]


LOADS = {  # name: the request at a scale
    "5,000 text tokens": lambda x: load.generate_request(f"tokens={5000 * x}"),
    "5,000 reasoning tokens": lambda x: load.generate_request(f"tokens={5000 * x} kind=reasoning"),
    "5,000 Chinese and emoji tokens": lambda x: load.generate_request(f"tokens={5000 * x} kind=unicode"),
    "100 KB tool argument, 5 bytes at a time": lambda x: load.generate_request(f"tokens={20_000 * x} kind=arguments"),
    "agent request with 25 tools": lambda x: load.generate_request("tokens=20", 4 * x, tools=agent_tools(25 * x)),
    "2 MB history": lambda x: load.generate_request("tokens=20", 1000 * x),
    "2 MB Chinese and emoji history": lambda x: load.generate_request("tokens=20", 1000 * x, "长文件📦的"),
}
HTTPS_LOADS = {
    "HTTPS, 20 tokens": lambda x: load.generate_request(f"tokens={20 * x}"),
    "HTTPS, 5,000 tokens": LOADS["5,000 text tokens"],
}


def compare_loads(loads, url, **variables):
    def cpu_ms(server, build, scale):
        data = build(scale)
        return repeated(lambda: asyncio.run(load.call(server, data)), server.cpu_seconds, 0.25)

    with ExitStack() as stack:
        servers = [stack.enter_context(start(url, **variables)) for start in SERVERS.values()]
        for server in servers:
            asyncio.run(load.cpu_seconds(server, load.generate_request("tokens=20"), calls=200))
        for name, build in loads.items():
            row(name, *(at_scales(partial(cpu_ms, server, build)) for server in servers))


def compare_https():
    authority = trustme.CA()
    with tempfile.NamedTemporaryFile() as trusted, tempfile.NamedTemporaryFile() as identity:
        with open(ssl.get_default_verify_paths().cafile, "rb") as system:  # so that loading it costs what it does
            trusted.write(system.read() + authority.cert_pem.bytes())
        trusted.flush()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(identity.name)
        with contenders.endpoint_url(identity.name) as url:
            compare_loads(HTTPS_LOADS, url, SSL_CERT_FILE=trusted.name, NODE_EXTRA_CA_CERTS=trusted.name)


def clients():
    model = f"{PROVIDER}/{MODEL}"
    with (
        contenders.endpoint_url() as url,
        contenders.direct(url) as server,
        DrivenHost(server.bridge, ADAPTER_PLUGIN) as cordis,
    ):
        bridge = server.bridge

        def wire_messages(texts):
            return [message(text) for text in texts]

        def http(texts):
            return repeated(lambda: bridge.host.begin("", PROVIDER, MODEL, messages=wire_messages(texts)).read())

        def blocking(texts):
            return repeated(partial(bridge.client.complete, [user(text) for text in texts], model=model))

        def asynchronous(run, texts):
            async def five_calls():
                for _ in range(5):
                    await Client(bridge.socket).complete(history, model=model)

            history = [user(text) for text in texts]
            return repeated(partial(run, five_calls)) / 5

        def adapter(texts):
            return cordis.ask("time", calls=10, model=native_id(PROVIDER, MODEL), messages=wire_messages(texts))

        def ask(texts):
            return repeated(lambda: bridge.run("ask", input="\n".join(texts)).check_returncode())

        prompts = {
            "20 tokens": lambda x: [f"tokens={20 * x}"],
            "5,000 tokens": lambda x: [f"tokens={5000 * x}"],
            "2 MB history": lambda x: [LINE] * 1000 * x + ["tokens=20"],
        }
        heading("ms for a call, usual size / ten times", *prompts)
        ways = {
            "HTTP": http,
            "`BlockingClient`": blocking,
            "`Client`, asyncio": partial(asynchronous, lambda calls: asyncio.run(calls())),
            "`Client`, trio": partial(asynchronous, trio.run),
            "`dsh-native`": adapter,
            "`ask`": ask,
        }
        for name, way in ways.items():
            row(name, *(at_scales(lambda x, way=way, texts=texts: way(texts(x))) for texts in prompts.values()))


def sources():
    with contenders.endpoint_url() as url:
        heading("CPU ms for a call, usual size / ten times", *SERVERS)
        compare_loads(LOADS, url)
    compare_https()


SECTIONS = {
    "apis": pairs.apis,
    "budgets": pairs.budgets,
    "memory": pairs.memory,
    "sources": sources,
    "clients": clients,
    "commands": commands.commands,
    "catalog": commands.catalog,
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
def main(sections):
    for name in sections or SECTIONS:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
