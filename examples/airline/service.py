"""The airline's own service. It checks nothing: every rule is in policies.yaml."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

RECORDS = json.loads(Path(__file__).with_name("records.json").read_text(encoding="utf-8"))


class Airline(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer()

    def do_POST(self) -> None:
        self.answer()

    def answer(self) -> None:
        table, key, action = [*self.path.strip("/").split("/"), "", ""][:3]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        record = RECORDS.get(table, {}).get(key)
        if record and action == "cancel":
            record["state"] = "cancelled"
        if record and action == "certificates":
            record["certificates"].append(body["dollars"])
        self.send_response(200 if record else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(record).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 9000), Airline).serve_forever()
