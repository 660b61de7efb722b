"""The official SDKs, aimed at a daemon's socket as the manual shows, with retries off."""

import ssl

import anthropic
import httpx2
import openai

CALLERS_KEY = "sk-the-callers-own-0123456789"
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares each client the loading of certificates


def http_client(bridge):
    return httpx2.Client(
        transport=httpx2.HTTPTransport(uds=bridge.socket, verify=_UNUSED_TLS), base_url="http://localhost", timeout=30
    )


def openai_client(bridge):
    options = {"api_key": CALLERS_KEY, "max_retries": 0, "http_client": http_client(bridge)}
    return openai.OpenAI(base_url="http://localhost/v1", **options)


def anthropic_client(bridge):
    options = {"api_key": CALLERS_KEY, "max_retries": 0, "http_client": http_client(bridge)}
    return anthropic.Anthropic(base_url="http://localhost", **options)
