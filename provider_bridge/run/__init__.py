"""`provider-bridge run`: a loopback URL and a token for one command, since the daemon itself never listens on TCP.

    command ── TCP, with the token ── forwarder ── llm.sock ── daemon

launch.py opens the port, starts the forwarder and then becomes the command, so the terminal, signals and exit status
are simply the command's. forwarder.py is a small process of its own, which exits when the command does.
"""

TOKEN_VARIABLE = "PROVIDER_BRIDGE_TOKEN"
