"""Every limit on what crosses the socket. docs/protocol.md lists them for users."""

MIB = 1 << 20

REQUEST_BYTES = 32 * MIB
HELD_REQUEST_BYTES = 256 * MIB
MESSAGES = 50_000
JSON_VALUES = 2_000_000
NESTING = 64
CHUNK_BYTES = 16 * MIB
REPLY_BYTES = 128 * MIB
WAITING_CALLS = 256
STALL_SECONDS = 60.0
