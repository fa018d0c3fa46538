"""An installed binary stands alone, and the deployment files work in front of it."""

import json
import os
import signal
import subprocess

import pexpect
import pytest
import requests
from shop import BINARY, ROOT, TOKEN, checkout, free_port, is_listening, until

DEPLOY = ROOT / "examples/deploy"
# A network with only loopback, where the default ports are free, and a view of the disk without the checkout.
ALONE = """
    ip link set lo up && cp "$1" paidonce && mount -t tmpfs tmpfs "$2" && mkdir empty && cd empty
    ../paidonce demo --exit --json > ../demo.json
    exec ../paidonce serve
"""


@pytest.mark.parametrize("binary", [BINARY, os.environ["PAIDONCE_FROM_CRATE"]], ids=["from git", "from the crate"])
def test_the_binary_needs_only_the_c_library_and_runs_from_an_empty_folder(binary, tmp_path, spawn):
    libraries = subprocess.run(["ldd", binary], check=True, capture_output=True, text=True).stdout.splitlines()
    names = {os.path.basename(line.split()[0]).split(".so")[0] for line in libraries}
    assert {name for name in names if "linux" not in name} <= {"libc", "libm", "libgcc_s"}

    log = tmp_path / "log"
    server = spawn("unshare", "-rmn", "sh", "-ec", ALONE, "sh", binary, ROOT, cwd=tmp_path, stdout=log.open("w"))
    until(lambda: "Next:" in log.read_text() or server.poll() is not None)
    assert "Wrote a starter configuration" in log.read_text() and "http://127.0.0.1:8788" in log.read_text()
    assert json.loads((tmp_path / "demo.json").read_text())["calls_received"] == 1
    server.terminate()
    assert server.wait() == 0


def test_the_guided_init_asks_again_until_the_provider_agrees_and_offers_connect(demo, tmp_path):
    config = open(demo["Commands"].split()[2]).read()
    url = config.split('url = "')[2].split('"')[0]
    init = pexpect.spawn(BINARY, ["init"], cwd=tmp_path, encoding="utf-8", dimensions=(50, 200), timeout=30)
    dialogue = [
        ("Where do payments come from", ""),
        ("BTCPay's address", url),
        ("Store Id", "SandboxStore"),
        ("An API key", "a-wrong-key"),
        ("does not accept the api_key.*Where do payments come from", ""),
        ("BTCPay's address", ""),
        ("Store Id", ""),
        ("An API key", "rk_paidonce_sandbox"),
        ("public address", "https://pay.example.com"),
        ("shop's name", "Field Notes"),
        ("buyers write to", "help@example.com"),
        ("item id", "field-guide"),
        ("name for buyers", "Field guide"),
        ("Its price", "25.00 USD"),
        ("licence key", ""),
        ("file for buyers", ""),
        ("buy page", ""),
        ("mail server", ""),
        ("Create the webhook", ""),
    ]
    for question, answer in dialogue:
        init.expect(question)
        init.sendline(answer)
    init.expect("Created the webhook to https://pay.example.com/webhooks/shop")
    init.expect(pexpect.EOF)
    assert init.wait() == 0
    written = (tmp_path / "paidonce.toml").read_text()
    assert 'keys = "generate"' in written and "\nbuy = " in written


def check_proxy(shop, port, scheme, **options):
    until(lambda: is_listening(port))
    url = f"{scheme}://localhost:{port}"
    order = shop.api("orders/O42", "PUT", amount="25.00", currency="USD")
    assert shop.send(checkout("O42"), url, **options).json() == {"result": "accepted"}
    assert "Your order is paid" in requests.get(f"{url}/return/cards/cs_O42", **options).text
    assert order["page_url"].endswith(requests.get(f"{url}/return/cards/cs_O42", **options).url.removeprefix(url))
    assert requests.get(f"{url}/api/stats", headers={"authorization": f"Bearer {TOKEN}"}, **options).status_code == 404


def test_caddy_passes_on_the_public_port_only(shop, spawn):
    port, file = free_port(), shop.start().folder / "Caddyfile"
    site = (DEPLOY / "Caddyfile").read_text().replace("8787", str(shop.port))
    file.write_text(
        "{\n admin off\n default_bind 127.0.0.1\n}\n" + site.replace("pay.example.com", f"http://localhost:{port}")
    )
    spawn("caddy", "run", "--config", file, env=os.environ | {"HOME": str(shop.folder)})
    check_proxy(shop, port, "http")


def test_nginx_passes_on_the_public_port_only(shop, spawn):
    port, folder = free_port(), shop.start().folder
    certificate = "openssl req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=localhost"
    subprocess.run([*certificate.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=folder, check=True)
    site = (DEPLOY / "nginx.conf").read_text().replace("8787", str(shop.port)).replace("443", f"127.0.0.1:{port}")
    site = site.replace("/etc/letsencrypt/live/pay.example.com", str(folder))
    (folder / "nginx.conf").write_text(f"daemon off; pid {folder}/pid; events {{}} http {{ {site} }}")
    spawn("nginx", "-e", "stderr", "-c", folder / "nginx.conf")
    check_proxy(shop, port, "https", verify=folder / "fullchain.pem")


def test_the_fragment_publishes_only_the_dashboard_and_only_on_loopback():
    compose = ["docker-compose", "--file", DEPLOY / "paidonce.custom.yml"]
    parsed = subprocess.run([*compose, "config", "--format", "json"], check=True, capture_output=True).stdout
    service = json.loads(parsed)["services"]["paidonce"]
    assert [(port["host_ip"], port["target"]) for port in service["ports"]] == [("127.0.0.1", 8788)]
    assert service["expose"] == [service["environment"]["VIRTUAL_PORT"]]


def test_a_server_stops_when_its_terminal_is_closed_but_reloads_on_any_other_sighup(shop):
    shop.start().stop()
    server = pexpect.spawn(BINARY, ["serve"], cwd=shop.folder, encoding="utf-8", timeout=60)
    server.expect("Webhook URL")
    server.kill(signal.SIGHUP)
    server.expect("the configuration is reloaded")
    server.ptyproc.fileobj.close()
    until(lambda: not server.isalive())
    assert server.exitstatus == 0
