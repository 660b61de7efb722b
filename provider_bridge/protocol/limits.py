"""Every limit on what crosses the socket. docs/protocol.md lists those that users can meet."""

MIB = 1 << 20

REQUEST_BYTES = 32 * MIB
HELD_REQUEST_BYTES = 256 * MIB
FIELDS = 1000  # at the top level
MESSAGES = 50_000
BLOCKS_IN_A_MESSAGE = 10_000
TOOLS = 10_000
JSON_VALUES = 2_000_000
NESTING = 64
CHUNK_BYTES = 16 * MIB
REPLY_BYTES = 128 * MIB
ROOM_FOR_FINISH = 4096  # kept free of the two limits above
WAITING_CALLS = 256
BACKLOG_BYTES = 16 * MIB  # of one reply, that its reader has yet to take
ALL_BACKLOG_BYTES = 128 * MIB
STALL_SECONDS = 60.0
LARGEST_INTEGER = 2**53 - 1  # JavaScript reads no larger one exactly
