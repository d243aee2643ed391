"""The system that the agent acts on. It checks nothing: it refunds any order, as often as it is asked."""

import itertools
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ORDERS = {
    "SO-7": {"customer": "ann", "total": 120, "phone": "555-0100"},
    "SO-8": {"customer": "ann", "total": 900, "phone": "555-0100"},
    "SO-9": {"customer": "bob", "total": 40, "phone": "555-0199"},
}
REFUND_NUMBERS = itertools.count(1)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        order = ORDERS.get(self.path.removeprefix("/orders/"))
        self.reply(200 if order else 404, order or {"error": "no such order"})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, {"refund_id": f"R-{next(REFUND_NUMBERS)}", "amount": body["amount"]})

    def reply(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
    ThreadingHTTPServer(("127.0.0.1", port), Shop).serve_forever()
