"""Buy links and subscriptions: in a browser, against the providers' contracts, and with the sample receivers."""

import json
import os
import re
import shutil
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from contracts import check_btcpay, differences_from_stripe, fits_stripe_parameter
from playwright.sync_api import expect
from shop import BINARY, EFFECT_SECRET, ROOT, Server, free_port, is_listening, needs_fixtures, printed_to, until
from stripe import params

SHOPS = ROOT / "examples/shops"
CLUB = '[products.club]\nname = "Club"\nstripe_price = ["monthly", "yearly"]\nkeys = "generate"\nbuy = ["cards"]\n'
STRIPE_PARAMETERS = {
    "POST checkout/sessions": params.checkout.SessionCreateParams,
    "GET checkout/sessions": params.checkout.SessionListParams,
    "GET checkout/sessions/[^/]+": params.checkout.SessionRetrieveParams,
    "GET checkout/sessions/[^/]+/line_items": params.checkout.SessionListLineItemsParams,
    "POST billing_portal/sessions": params.billing_portal.SessionCreateParams,
    "GET events": params.EventListParams,
    "GET invoices": params.InvoiceListParams,
    "GET invoice_payments": params.InvoicePaymentListParams,
    "GET prices/[^/]+": params.PriceRetrieveParams,
    "GET refunds": params.RefundListParams,
    "GET subscriptions/[^/]+": params.SubscriptionRetrieveParams,
}
# The schemas of each request and of its answer.
BTCPAY_SCHEMAS = {
    "POST stores/[^/]+/invoices": ("CreateInvoiceRequest", "InvoiceData"),
    "POST plan-checkout": ("CreatePlanCheckoutRequest", "PlanCheckoutModel"),
    "POST subscriber-portal": ("CreatePortalSessionRequest", "PortalSessionModel"),
    "GET stores/[^/]+/offerings": (None, "OfferingModel"),
    "GET stores/[^/]+/offerings/[^/]+/subscribers/cust[^/]+": (None, "SubscriberModel"),
}


def copy_of(name, folder, *changes):
    """On ports of its own."""
    shutil.copytree(SHOPS / name, folder, dirs_exist_ok=True)
    text = f'listen = "127.0.0.1:{free_port()}"\nadmin_listen = "127.0.0.1:{free_port()}"\n'
    text += (folder / "paidonce.toml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "paidonce.toml").write_text(text)


def start_trying(spawn, folder, *options, **environment):
    """What it has printed, by label."""
    log = folder / "try.log"
    spawn(BINARY, "try", *options, cwd=folder, stdout=log.open("w"), env=environment)
    return printed_to(log)


def buy(page, printed, product, way):
    page.goto(printed["Start here"])
    page.get_by_role("link", name=product).click()
    if page.get_by_label("Email").count():
        page.get_by_label("Email").fill("zoe@example.com")
    page.get_by_role("button", name=way).click()


def pay(page, button="Pay"):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Your order is paid", timeout=30_000)


@pytest.mark.parametrize("way", ["bitcoin", "card"])
def test_a_buyer_goes_from_the_buy_link_to_the_download(tmp_path, spawn, page, way):
    copy_of("btcpay-ebook", tmp_path, ("[smtp]", '[sources.cards]\nprovider = "stripe"\n[smtp]'))
    buy(page, start_trying(spawn, tmp_path), "Field guide", way)
    pay(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download field-guide.txt").click()
    assert download.value.path().read_bytes() == (tmp_path / "files/field-guide.txt").read_bytes()


@pytest.mark.parametrize(
    ("name", "product", "way"),
    [("btcpay-ebook", "Field guide", "bitcoin"), ("stripe-keys", "Trail Maps", "card"), ("workshop", "Wheel", "card")],
)
def test_a_sample_shop_can_be_tried_and_mails_one_receipt(tmp_path, spawn, page, name, product, way):
    copy_of(name, tmp_path)
    printed = start_trying(spawn, tmp_path)
    buy(page, printed, product, way)
    pay(page, "Send twice")
    page_url, keys = page.url, page.locator(".copy").all_inner_texts()
    until(lambda: "No email yet" not in requests.get(printed["Mailbox"]).text)
    page.goto(printed["Mailbox"])
    letter = page.locator("section").filter(has_text=page_url).filter(has_text="[TEST]")
    expect(letter).to_have_count(1)
    assert len(keys) == (name != "btcpay-ebook") and all(key in letter.inner_text() for key in keys)


def test_the_sample_shop_with_its_own_backend_can_pay_its_own_order(tmp_path, spawn, page):
    copy_of("own-backend", tmp_path)
    printed = start_trying(spawn, tmp_path)
    headers = {"authorization": f"Bearer {Path(printed['Token file']).read_text().strip()}"}
    order = {"amount": "25.00", "currency": "USD"}
    assert requests.put(f"{printed['Admin port']}/api/orders/O42", json=order, headers=headers).status_code == 201
    page.goto(printed["Start here"])
    page.get_by_label("The order's id").fill("O42")
    page.get_by_role("button", name="Open its checkout").click()
    pay(page)
    until(lambda: "Effect ship would get this" in requests.get(printed["Mailbox"]).text)


def start_receiver(spawn, folder, *argv):
    port, log = free_port(), folder / "receiver.log"
    copy_of("workshop", folder, ("127.0.0.1:9000", f"127.0.0.1:{port}"))
    spawn(*argv, str(port), cwd=folder, stdout=log.open("w"), env=os.environ | {"SHIP_SECRET": EFFECT_SECRET})
    until(lambda: is_listening(port))
    return f"http://127.0.0.1:{port}", log


@pytest.mark.parametrize("argv", [("python3", "backend.py"), ("node", "receiver.mjs")], ids=["Python", "Node"])
def test_a_sample_receiver_passes_duplicates_and_honours_the_key(tmp_path, spawn, stand_in, argv):
    url, log = start_receiver(spawn, tmp_path, *argv)
    config = tmp_path / "paidonce.toml"
    # Its emails are left out, as they would really be sent.
    text = re.sub(r"(?s)\[smtp\].*(?=\[effects.guests\])|\[effects.alerts\].*", "", config.read_text())

    def simulate(to):
        config.write_text(text.replace(url, to))
        argv = [BINARY, "simulate", "duplicate", "--send-effects"]
        subprocess.run(argv, cwd=tmp_path, env={"SHIP_SECRET": EFFECT_SECRET}, check=True)

    simulate(to=url)
    assert log.read_text().count("is recorded") == 1

    simulate(to=stand_in.url)
    [(headers, body)] = stand_in.calls
    signed = {name: value for name, value in headers.items() if name.startswith("webhook-")}
    answers = [requests.post(f"{url}/fulfil", it, headers=signed) for it in [body + b" ", body, body]]
    assert [answer.status_code for answer in answers] == [401, 200, 200]
    assert [log.read_text().count(words) for words in ["is recorded", "came again"]] == [2, 1]


def test_a_ticket_opens_the_workshops_door_once(tmp_path, spawn, page):
    url, log = start_receiver(spawn, tmp_path, "python3", "backend.py")
    buy(page, start_trying(spawn, tmp_path, "--send-effects", SHIP_SECRET=EFFECT_SECRET), "Wheel", "bitcoin")
    pay(page)
    until(lambda: "is recorded" in log.read_text())
    ticket = page.locator(".copy").inner_text()
    codes = ["FORGED", ticket.lower().replace("-", " "), ticket]
    assert [requests.post(f"{url}/door", code).status_code for code in codes] == [403, 200, 403]


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to one of the demo's stand-ins, and records each with its answer."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = requests.request(self.command, self.server.target + self.path, headers=self.headers, data=body)
        if answer.ok:
            address = urlsplit(self.path)
            route = f"{self.command} {address.path.split('v1/')[1]}"
            self.server.exchanges.append((route, body.decode() or address.query, answer.json()))
        self.send_response(answer.status_code)
        self.send_header("content-length", str(len(answer.content)))
        self.end_headers()
        self.wfile.write(answer.content)

    do_POST = do_GET
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


def trade_through_a_relay(demo, shop, name, listing):
    """Reads the demo's month, opens a subscriber's portal, and makes a checkout of each kind."""
    source = tomllib.loads(Path(demo["Commands"].split()[2]).read_text())["sources"][name]
    with Server(("127.0.0.1", 0), Relay) as relay:
        relay.target, relay.exchanges = source["url"], []
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        source["url"] = f"http://127.0.0.1:{relay.server_port}"
        settings = "\n".join(f'{key} = "{value}"' for key, value in source.items())
        shop.start(
            tables=f"""
            [sources.relayed]
            {settings}
            since = 2020-01-01
            [products]
            club = {{ name = "Club", {listing} = "club", buy = ["relayed"] }}
            map = {{ name = "Map", price = "9.00 USD", ship_to = ["DE", "FR"], buy = ["relayed"] }}
            """
        )
        shop.run("sync", "relayed")
        shop.settle()
        member = until(lambda: shop.api("orders?state=paid")["items"])[0]
        buyer = {"email": "new@example.com", "name": "Zoë", "line1": "Weg 1", "city": "Bonn", "country": "DE"}
        for url in [f"{member['page_url']}/manage", f"{shop.public}/buy/club", f"{shop.public}/buy/map"]:
            assert requests.post(url, buyer, allow_redirects=False).status_code == 303, url
        shop.stop()
        relay.shutdown()
        return relay.exchanges


@needs_fixtures
def test_our_requests_and_our_stand_in_agree_with_btcpays_schemas(demo, shop):
    exchanges = trade_through_a_relay(demo, shop, "shop", "btcpay_plan")
    for pattern, (request_schema, answer_schema) in BTCPAY_SCHEMAS.items():
        matching = [(sent, answer) for route, sent, answer in exchanges if re.fullmatch(pattern, route)]
        assert matching, pattern
        for sent, answer in matching:
            check_btcpay(answer_schema, answer)
            if request_schema:
                check_btcpay(request_schema, json.loads(sent))


@needs_fixtures
def test_our_requests_agree_with_stripes_sdk_and_our_stand_in_with_its_fixtures(demo, shop):
    exchanges = trade_through_a_relay(demo, shop, "cards", "stripe_price")
    misfits = set()
    for route, sent, answer in exchanges:
        [kind] = [kind for pattern, kind in STRIPE_PARAMETERS.items() if re.fullmatch(pattern, route)]
        misfits |= {name for name, value in parse_qsl(sent) if not fits_stripe_parameter(kind, name, value)}
        misfits |= set(differences_from_stripe(answer))
    assert misfits == set()
    assert {"subscription", "checkout.session", "price"} <= {answer.get("object") for _, _, answer in exchanges}
    for name, value in [("line_items[0][prize]", "x"), ("mode", "gift"), ("expires_at", "soon")]:
        assert not fits_stripe_parameter(params.checkout.SessionCreateParams, name, value)
    assert differences_from_stripe({"object": "subscription", "current_period_end": 1, "created": "now"}) != []


def test_a_pretend_subscription_can_be_renewed_and_cancelled(tmp_path, spawn, page):
    copy_of("stripe-keys", tmp_path, ("[smtp]", CLUB + "[smtp]"))
    printed = start_trying(spawn, tmp_path)
    buy(page, printed, "Club", "every month")
    checkout_url = page.url
    pay(page)
    key = page.locator(".copy").inner_text()

    def check():
        return requests.post(f"{printed['Public port']}/keys/check", json={"key": key}).json()

    first_end = check()["valid_until"]
    page.goto(checkout_url)
    page.get_by_role("button", name="Renew").click()
    until(lambda: check()["valid_until"] > first_end)
    page.goto(checkout_url)
    page.get_by_role("button", name="Cancel now").click()
    until(lambda: check()["expired"])
