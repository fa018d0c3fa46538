"""Email over TLS with a password, against a real mail server."""

import subprocess

import pytest
import requests
from shop import checkout, free_port, is_listening, until

WAYS = {"--smtp-require-starttls": "smtp://{}?tls=required", "--smtp-require-tls": "smtps://{}"}


@pytest.mark.parametrize("way", WAYS)
def test_mail_goes_only_to_a_trusted_server_with_the_right_password(shop, spawn, way):
    certificate = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run(f"{certificate} {extensions}".split(), cwd=shop.folder, check=True, capture_output=True)
    (shop.folder / "passwords").write_text("shop:se#cret\n")
    smtp, web = free_port(), free_port()
    options = f"""--smtp 127.0.0.1:{smtp} --listen 127.0.0.1:{web} --quiet --disable-version-check --smtp-disable-rdns
        --smtp-tls-cert cert.pem --smtp-tls-key key.pem --smtp-auth-file passwords {way}"""
    spawn("mailpit", *options.split(), cwd=shop.folder)
    until(lambda: is_listening(smtp) and is_listening(web))

    def start(password, trust):
        url = WAYS[way].format(f"shop:{password}@localhost:{smtp}")
        effect = '[effects.receipt]\non = "order.paid"\ntype = "email"\nretry = ["1h"]'
        shop.start(tables=f'[smtp]\nurl = "{url}"\nfrom = "shop@example.com"\n{trust}\n{effect}')

    def receipt_after(attempts):
        def tried():
            [intent] = [intent for intent in shop.api("intents")["items"] if intent["effect"] == "receipt"]
            return intent["attempts"] == attempts and intent["state"] != "running" and intent

        return until(tried)

    start("se%23cret", "")
    shop.api("orders/O42", "PUT", amount="25.00", currency="USD", email="zoe@example.com")
    shop.send(checkout("O42"))
    receipt = receipt_after(1)
    assert receipt["state"] == "pending" and "certificate" in receipt["error"] and "ca_file" in receipt["error"]

    for attempts, password, state in [(2, "wrong", "failed"), (3, "se%23cret", "done")]:
        shop.stop()
        start(password, 'ca_file = "cert.pem"')
        shop.run("intents", "retry", receipt["id"])
        assert receipt_after(attempts)["state"] == state
    assert requests.get(f"http://127.0.0.1:{web}/api/v1/messages").json()["total"] == 1
