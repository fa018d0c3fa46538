"""The workshop's guest list, and the check at its door. It needs only Python 3.

SHIP_SECRET=whsec_... python3 backend.py [PORT]
curl http://127.0.0.1:9000/door -d THE-TICKET
"""

import base64
import hmac
import json
import os
import sqlite3
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

TOLERANCE_SECONDS = 300
SIGNING_KEY = base64.b64decode(os.environ["SHIP_SECRET"].removeprefix("whsec_"))

database = sqlite3.connect("guests.db")
database.executescript("""
    CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS tickets (code TEXT PRIMARY KEY, email TEXT, is_valid INTEGER, is_used INTEGER DEFAULT 0);
""")


def is_signed(key: str, timestamp: str, signatures: str, body: bytes) -> bool:
    """As Standard Webhooks describes."""
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        return False
    expected = b"v1," + base64.b64encode(hmac.digest(SIGNING_KEY, f"{key}.{timestamp}.".encode() + body, "sha256"))
    return any(hmac.compare_digest(expected, signature.encode()) for signature in signatures.split())


def update_guests(key: str, body: bytes) -> str:
    call = json.loads(body)
    order = call["data"]["order"]
    # One transaction, so that neither the key nor the work can be stored without the other.
    with database:
        if database.execute("INSERT OR IGNORE INTO calls VALUES (?)", [key]).rowcount == 0:
            return f"order {order['id']!r} came again; nothing to do"
        for ticket in order["keys"]:
            database.execute(
                "INSERT INTO tickets (code, email, is_valid) VALUES (?, ?, ?)"
                " ON CONFLICT (code) DO UPDATE SET is_valid = excluded.is_valid",
                [ticket["key"], order["email"], call["type"] != "order.revoked"],
            )
    return f"order {order['id']!r} is recorded: {call['type']}"


def admit(code: str) -> bool:
    """Each ticket opens the door once."""
    with database:
        sql = "UPDATE tickets SET is_used = 1 WHERE replace(code, '-', '') = ? AND is_valid AND NOT is_used"
        return database.execute(sql, ["".join(filter(str.isalnum, code.upper()))]).rowcount == 1


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", "0")))
        if self.path == "/door":
            is_admitted = admit(body.decode(errors="replace"))
            return self.answer(200, "welcome") if is_admitted else self.answer(403, "unknown, refunded or used")
        key, timestamp, signatures = (
            self.headers.get(f"webhook-{name}", "") for name in ["id", "timestamp", "signature"]
        )
        if not is_signed(key, timestamp, signatures, body):
            return self.answer(401, "the signature is wrong")
        try:
            self.answer(200, update_guests(key, body))
        except sqlite3.Error:
            # 503 tells paidonce that it surely did not happen.
            self.answer(503, "try again")

    def answer(self, status: int, text: str) -> None:
        print(text, flush=True)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


HTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 9000), Handler).serve_forever()
