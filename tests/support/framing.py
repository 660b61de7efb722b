"""Raw frames on a socket, for saying what the Python client would not."""

import json

from provider_bridge.protocol import frames


class FrameCaller:
    def __init__(self, sock):
        self.socket = sock
        self._reader = frames.FrameReader()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, value):
        self.socket.sendall(frames.frame(kind, value if isinstance(value, bytes) else json.dumps(value).encode()))

    def greet(self):
        self.send(b"H", {"version": 1})
        assert self.receive() == (b"H", {"version": 1})
        return self

    def receive(self):
        """(kind, value), where a chunk frame's value is its bytes. None once closed."""
        while not (frame := self._reader.next()):
            if not (data := self.socket.recv(1 << 16)):
                return None
            self._reader.feed(data)
        kind, payload = frame
        return kind, bytes(payload) if kind == b"D" else json.loads(payload)

    def receive_stream(self):
        assert self.receive()[0] == b"A"
        lines = self.receive()[1]
        while not lines.rsplit(b"\n", 2)[-2].startswith(b'{"type":"finish"'):
            lines += self.receive()[1]
        return lines
