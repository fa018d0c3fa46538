"""What .ci/release has built. `.ci/run` runs this with only loopback, and with throwaway layers over the system."""

import gzip
import json
import os
import socket
import ssl
import stat
import subprocess
import threading
import tomllib
from pathlib import Path

import pytest
import requests
from shop import ROOT, STRIPE_SECRET, StandIn, checkout, is_listening, send_signed, until

DIST = ROOT / "target/dist"
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
HOST = "backend.shop.test"
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
ARCHITECTURES = os.environ.get("ARCHITECTURES", "x86_64 aarch64").split()

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "run it by .ci/run"


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def name_server():
    """Gives 127.0.0.1 for every name. nsswitch.conf names only a service that a static binary must not load."""

    def serve():
        while True:
            query, client = server.recvfrom(512)
            question = query[12 : query.index(0, 12) + 5]
            is_for_ipv4 = question[-4:-2] == b"\0\1"
            answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("127.0.0.1") if is_for_ipv4 else b""
            server.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([is_for_ipv4, 0, 0, 0, 0]) + question + answer, client)

    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 53))
    threading.Thread(target=serve, daemon=True).start()
    for name, text in [("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: absent\n")]:
        Path("/etc", name).unlink(missing_ok=True)
        Path("/etc", name).write_text(text)


@pytest.fixture
def backend(tmp_path):
    """A stand-in under a host name and TLS."""
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN={HOST}"
    extensions = ["-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    run(*request.split(), *extensions, cwd=tmp_path, stderr=subprocess.DEVNULL)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with StandIn(tls) as server:
        server.certificate = (tmp_path / "ca.pem").read_text()
        yield server
        server.shutdown()


def sell(server, folder, backend, address="127.0.0.1"):
    """Turns a running server's starter file into a shop, reloads it, and makes a sale."""
    until(lambda: is_listening(8788))
    config = folder / "paidonce.toml"
    (folder / "ca.pem").write_text(backend.certificate)
    config.write_text(f"""{config.read_text()}
        [sources.cards]
        provider = "stripe"
        url = "http://127.0.0.1:1"
        secret = "{STRIPE_SECRET}"
        [products.app]
        name = "App"
        price = "25.00 USD"
        stripe_link = "plink_app"
        keys = "generate"
        [effects.ship]
        on = "order.paid"
        type = "http"
        url = "https://{HOST}:{backend.server_port}/ship"
        ca_file = "ca.pem"
    """)
    run("kill", "-HUP", str(server))
    until(lambda: send_signed(f"http://{address}:8787", checkout("O42", payment_link="plink_app")).ok)
    [(_, body)] = until(lambda: backend.calls)
    [key] = json.loads(body)["data"]["order"]["keys"]
    assert requests.post(f"http://{address}:8787/keys/check", json={"key": key["key"]}).json()["valid"]


def test_the_checksums_cover_every_file():
    lines = run("sha256sum", "--check", "SHA256SUMS", cwd=DIST).splitlines()
    assert len(lines) == len(list(DIST.iterdir())) - 1 == 3 * len(ARCHITECTURES)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_binary_in_an_archive_is_static_and_makes_a_sale(tmp_path, spawn, backend, arch):
    emulator = [] if arch == "x86_64" else [f"qemu-{arch}"]
    name = f"paidonce-{VERSION}-{arch}"
    run("tar", "-xzf", DIST / f"{name}.tar.gz", cwd=tmp_path)
    folder = tmp_path / name
    assert "INTERP" not in run("readelf", "--program-headers", folder / "paidonce")
    assert run(*emulator, "./paidonce", "--version", cwd=folder) == f"paidonce {VERSION}"
    server = spawn(*emulator, "./paidonce", "serve", cwd=folder)
    sell(server.pid, folder, backend)
    server.terminate()
    assert server.wait() == 0


def test_the_package_sets_up_its_user_and_keeps_the_data_when_it_is_removed(spawn, backend):
    package, unit = DIST / f"paidonce_{VERSION}_amd64.deb", Path("/usr/lib/systemd/system/paidonce.service")
    for name in map(DEBIAN_NAMES.get, ARCHITECTURES):
        assert run("dpkg-deb", "--field", DIST / f"paidonce_{VERSION}_{name}.deb", "Architecture") == name
    assert "sudo paidonce init" in run("dpkg", "--install", package)
    assert unit.name not in run("systemd-analyze", "verify", unit, stderr=subprocess.STDOUT)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

    [command] = [line.split("=", 1)[1] for line in unit.read_text().splitlines() if line.startswith("ExecStart=")]
    server = spawn(*command.split(), user="paidonce", group="paidonce", cwd="/")
    sell(server.pid, Path("/etc/paidonce"), backend)
    server.terminate()
    assert server.wait() == 0

    run("dpkg", "--purge", "paidonce")
    assert not unit.exists() and not Path("/usr/bin/paidonce").exists()
    run("dpkg", "--install", package)
    stats = json.loads(run("paidonce", "status", "--json", cwd="/"))
    assert (stats["orders"]["paid"], stats["paused"]) == (1, False)
    assert {file.owner() for file in Path("/var/lib/paidonce").iterdir()} == {"paidonce"}


def test_the_image_makes_a_sale_as_a_user_other_than_root(tmp_path, spawn, backend):
    def buildah(*arguments):
        return run("buildah", "--root", tmp_path / "containers", "--storage-driver", "vfs", *arguments)

    containers = {}
    for arch in ARCHITECTURES:
        # Unlike `docker load`, Debian's buildah does not read it compressed.
        unpacked = tmp_path / f"{arch}.tar"
        unpacked.write_bytes(gzip.decompress((DIST / f"paidonce-{VERSION}-{arch}-image.tar.gz").read_bytes()))
        containers[arch] = buildah("from", "-q", f"docker-archive:{unpacked}")
        assert json.loads(buildah("inspect", containers[arch]))["OCIv1"]["architecture"] == DEBIAN_NAMES[arch]
    image = json.loads(buildah("inspect", containers["x86_64"]))["OCIv1"]["config"]
    root = Path(buildah("mount", containers["x86_64"]))
    assert stat.S_IMODE((root / "tmp").stat().st_mode) == 0o1777

    # No engine is needed to run it as one would: in its own root, with its own user, folder and variables.
    (root / "dev").mkdir(exist_ok=True)
    run("cp", "--archive", "/dev/null", "/dev/random", "/dev/urandom", root / "dev")
    start = ["/usr/bin/unshare", f"--root={root}", f"--wd={image['WorkingDir']}"]
    start += [f"--{name}={number}" for name, number in zip(["setuid", "setgid"], image["User"].split(":"), strict=True)]
    variables = dict(pair.split("=", 1) for pair in image["Env"])
    server = spawn(*start, *image["Entrypoint"], *image["Cmd"], env=variables)
    # A server that listened on 127.0.0.1 alone would not answer at this address.
    sell(server.pid, root / "data", backend, address="127.0.0.2")
    assert os.stat(root / "data/paidonce.db").st_uid == 10001
    assert json.loads(run(*start, "paidonce", "status", "--json", env=variables))["orders"]["paid"] == 1
