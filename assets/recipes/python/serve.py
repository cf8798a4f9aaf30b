"""Loads the counts in $WEIGHTS_DIR and serves the replay contract's four endpoints. Tokens are bytes."""

import json
import os
import pickle
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from model import COUNTS_FILE, Model

model = Model(pickle.loads(Path(os.environ["WEIGHTS_DIR"], COUNTS_FILE).read_bytes()))


def handle_score(request: dict[str, Any]) -> object:
    data = request["text"].encode()
    return {"token_ids": list(data), "logprobs": model.score_bytes(data)}


ROUTES: dict[tuple[str, str], Callable[[dict[str, Any]], object]] = {
    ("GET", "/health"): lambda _: {"status": "ok"},
    ("GET", "/vocab"): lambda _: {"tokens": [f"{byte:02x}" for byte in range(256)]},
    ("POST", "/score"): handle_score,
    ("POST", "/dist"): lambda request: {"logprobs": model.compute_distribution(bytes(request["prefix_tokens"]))},
}


class Handler(BaseHTTPRequestHandler):
    def handle_request(self) -> None:
        route = ROUTES.get((self.command, self.path))
        if route is None:
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = json.dumps(route(json.loads(body or "{}"))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    do_GET = do_POST = handle_request

    def log_request(self, code: object = None, size: object = None) -> None:
        pass


class Server(ThreadingHTTPServer):
    # The default listen backlog of 5 is below the grader's request concurrency.
    request_queue_size = 64


Server((os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
