"""Mocks of moderation and embedding services, for the real SDKs to talk to."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from perdure.models.embeddings import Embedder


class Service:
    """Gives `replies` in order, then the last for ever. A reply is a body, (status, body), or a function."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                service.requests.append({"path": self.path, **request})
                reply = service.replies.pop(0) if service.replies[1:] else service.replies[0]
                reply = reply(request) if callable(reply) else reply
                status, body = reply if isinstance(reply, tuple) else (200, reply)
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


def openai_verdict(**scores):
    scores = {"violence": 0.001, "self-harm/intent": 0.002, **scores}
    categories = {name: score > 0.5 for name, score in scores.items()}
    result = {
        "flagged": any(categories.values()),
        "categories": categories | {"illicit": None},
        "category_scores": scores | {"illicit": None},
    }
    return {"id": "modr-1", "model": "omni-moderation-latest", "results": [result]}


def ollama_says(text, reason="stop"):
    return {"message": {"role": "assistant", "content": text}, "done": True, "done_reason": reason}


class SharedWords(Embedder):
    """A test double that knows no meaning: texts are alike if they share words."""

    def __init__(self, name="test:shared-words", size=256):
        self.name, self.size, self.seen = name, size, []

    async def embed(self, texts):
        self.seen += texts
        vectors = [[0.001] * self.size for _ in texts]
        for text, vector in zip(texts, vectors, strict=True):
            for word in re.findall(r"\w{4,}", text.lower()):
                vector[zlib.crc32(word.encode()) % self.size] += 1
        return vectors
