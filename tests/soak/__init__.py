"""Endurance, on loopback and bounded. The tests run a small seeded slice; scripts/soak runs it at full size."""

import os

FULL = os.environ.get("SOAK") == "full"
SEED = int(os.environ.get("SOAK_SEED", "1"))


def size(quick, full):
    return full if FULL else quick


PROVIDERS = ("chat", "responses", "messages", "dsh")
CAPPED_CALLS = size(10, 100)
