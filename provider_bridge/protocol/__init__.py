"""What crosses the socket: types and rules, with no I/O."""
