"""The release binary in a folder of its own, and a loopback stand-in for all that it calls."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests
import stripe

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ["PAIDONCE_BINARY"]
PROVIDERS = Path(os.environ["SHARED"]) / "providers"
needs_fixtures = pytest.mark.skipif(not PROVIDERS.is_dir(), reason=f"no fixtures of the providers in {PROVIDERS}")
PORTS = iter(range(21000, 32000))
TOKEN = "the-admin-token-of-the-checks"
STRIPE_SECRET = "whsec_checks"
EFFECT_SECRET = "whsec_" + "c2hpcA" * 6 + "AAAA"


def until(holds):
    deadline = time.monotonic() + 60
    while not (result := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def free_port():
    """From below the range that the system hands out, where another socket could take it before its use."""
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Server(ThreadingHTTPServer):
    # With the default of 5, a burst of calls is reset, and then waits for its retry.
    request_queue_size = 1024


class StandIn(Server):
    """Records each POST, and answers a GET from `records` by the last part of its path."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.records = [], {}
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        self.answer(200, {})

    def do_GET(self):
        record = self.server.records.get(self.path.rsplit("/", 1)[1])
        self.answer(404 if record is None else 200, record)

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Shop:
    def __init__(self, folder, spawn, stand_in):
        self.folder, self.spawn, self.stand_in = folder, spawn, stand_in
        self.port, self.admin_port = free_port(), free_port()
        self.public, self.admin = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{self.admin_port}"
        self.process = None

    def start(self, top="", tables="", live="true", wrapper=()):
        (self.folder / "paidonce.toml").write_text(f"""
            listen = "127.0.0.1:{self.port}"
            admin_listen = "127.0.0.1:{self.admin_port}"
            admin_token = "{TOKEN}"
            public_url = "{self.public}"
            {top}
            [sources.cards]
            provider = "stripe"
            url = "{self.stand_in.url}"
            secret = "{STRIPE_SECRET}"
            live = {live}
            [effects.ship]
            on = "order.paid"
            type = "http"
            url = "{self.stand_in.url}/ship"
            secret = "{EFFECT_SECRET}"
            {tables}
        """)
        self.process = self.spawn(*wrapper, BINARY, "serve", cwd=self.folder)
        until(lambda: is_listening(self.admin_port))
        # The port opens before the sources are recorded, and a sale from before that would be held.
        assert requests.get(self.admin).status_code == 401
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0

    def run(self, *arguments):
        return subprocess.run([BINARY, *arguments], cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def api(self, path, method="GET", **body):
        headers = {"authorization": f"Bearer {TOKEN}"}
        answer = requests.request(method, f"{self.admin}/api/{path}", headers=headers, json=body or None)
        assert answer.ok, answer.text
        return answer.json()

    def settle(self):
        def is_idle():
            stats = self.api("stats")
            return stats["event_states"]["pending"] + stats["intents"]["pending"] + stats["intents"]["running"] == 0

        until(is_idle)

    def send(self, body, url=None, **options):
        return send_signed(url or self.public, body, **options)


def send_signed(url, body, **options):
    """Delivers an event signed by Stripe's own SDK."""
    now = int(time.time())
    header = f"t={now},v1={stripe.WebhookSignature._compute_signature(f'{now}.{body}', STRIPE_SECRET)}"
    assert stripe.WebhookSignature.verify_header(body, header, STRIPE_SECRET, tolerance=300)
    return requests.post(f"{url}/webhooks/cards", body.encode(), headers={"stripe-signature": header}, **options)


def checkout(name, **fields):
    """A paid Checkout Session of 25.00 USD, whose ids end in `name`."""
    now = int(time.time())
    session = {
        "id": f"cs_{name}",
        "payment_intent": f"pi_{name}",
        "mode": "payment",
        "payment_status": "paid",
        "amount_total": 2500,
        "amount_subtotal": 2500,
        "currency": "usd",
        "created": now,
        "client_reference_id": name,
    }
    event = {"id": f"evt_{uuid.uuid4().hex}", "type": "checkout.session.completed", "livemode": True, "created": now}
    return json.dumps(event | {"data": {"object": session | fields}}, indent=2, ensure_ascii=False)


def printed_to(log):
    """What `demo` or `try` has printed, by label, once it is running. Remarks after a value are left out."""
    until(lambda: "Ctrl-C" in log.read_text())
    lines = [line for line in log.read_text().splitlines() if line.startswith("  ")]
    return {line[2:15].strip(): line[15:].split("  ")[0] for line in lines}
