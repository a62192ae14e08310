"""A mock of a Bolt server, for the real driver to talk to. It runs no Cypher."""

import socketserver
import struct
import threading

from neo4j._codec.packstream import Structure
from neo4j._codec.packstream.v1 import PackableBuffer, Packer, UnpackableBuffer, Unpacker

HELLO, GOODBYE, RUN, BEGIN, COMMIT, PULL = b"\x01", b"\x02", b"\x10", b"\x11", b"\x12", b"\x3f"
SUCCESS, RECORD, FAILURE = b"\x70", b"\x71", b"\x7f"


class BoltServer(socketserver.ThreadingTCPServer):
    """Answers each query with `row`. `messages` has the tag and the fields of all that it was sent."""

    daemon_threads = True

    def __init__(self, row, password):
        super().__init__(("127.0.0.1", 0), Handler)
        self.row, self.password, self.messages = row, password, []
        self.url = f"bolt://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def sent(self, tag):
        return [fields for each, fields in self.messages if each == tag]


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read(20)
        self.wfile.write(bytes([0, 0, 0, 5]))  # version 5.0
        while (message := self.receive()) is not None and message.tag != GOODBYE:
            self.server.messages.append((message.tag, message.fields))
            if message.tag == HELLO and message.fields[0].get("credentials") != self.server.password:
                self.send(
                    FAILURE, {"code": "Neo.ClientError.Security.Unauthorized", "message": "Unauthorized"}
                )
                return
            if message.tag == PULL:
                self.send(RECORD, list(self.server.row.values()))
            replies = {HELLO: {"server": "Neo4j/5.0.0"}, RUN: {"fields": list(self.server.row)}}
            self.send(SUCCESS, replies.get(message.tag, {}))

    def receive(self):
        data = b""
        while size := int.from_bytes(self.rfile.read(2)):
            data += self.rfile.read(size)
        return Unpacker(UnpackableBuffer(data)).unpack() if data else None

    def send(self, tag, field):
        Packer(buffer := PackableBuffer()).pack(Structure(tag, field))
        self.wfile.write(struct.pack(">H", len(buffer.data)) + buffer.data + b"\0\0")
