"""A 200 means on disk, a full disk means 503, and a replica restores."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from shop import BINARY, checkout, until


def test_the_log_is_synced_between_a_request_and_its_200(shop, spawn):
    trace, said = shop.folder / "trace", shop.folder / "strace.log"
    calls = "trace=fsync,fdatasync,read,recvfrom,write,sendto,writev"
    shop.start().api("orders/O42", "PUT", amount="25.00", currency="USD")
    strace = spawn("strace", "-fy", "-e", calls, "-o", trace, "-p", str(shop.process.pid), stderr=said.open("w"))
    until(lambda: "attached" in said.read_text())
    assert shop.send(checkout("O42")).status_code == 200
    strace.send_signal(signal.SIGINT)
    strace.wait()

    between = trace.read_text().split("POST /webhooks/cards")[1].split("HTTP/1.1 200")[0]
    assert re.search(r"f(data)?sync\(\d+<[^>]*paidonce.db-wal>(\)|.*sync resumed>\)) += 0", between, re.DOTALL), between


def test_a_full_disk_gives_503_and_service_returns_when_space_does(shop):
    (shop.folder / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs disk && exec "$@"'
    shop.start(top='database = "disk/paidonce.db"', wrapper=["unshare", "-rm", "sh", "-c", mount, "sh"])
    shop.api("orders/O42", "PUT", amount="25.00", currency="USD")
    event, filler = checkout("O42"), Path(f"/proc/{shop.process.pid}/cwd/disk/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(9 << 20))

    assert [shop.send(event).status_code for _ in range(3)] == [503] * 3
    assert shop.api("stats")["deliveries"] == 0
    filler.unlink()
    assert shop.send(event).json() == {"result": "accepted"}
    shop.settle()
    assert len(shop.stand_in.calls) == 1


def test_a_litestream_replica_restores_and_repeats_no_effect(shop, spawn):
    database, replica = shop.folder / "paidonce.db", f"file://{shop.folder}/replica"
    shop.start()
    litestream = spawn("litestream", "replicate", database, replica)
    for order in ["before", "after"]:
        shop.api(f"orders/{order}", "PUT", amount="25.00", currency="USD")
    events = [checkout("before"), checkout("after")]
    shop.send(events[0])
    shop.settle()

    copy = shop.folder / "copy.db"

    def has_replicated():
        copy.unlink(missing_ok=True)
        subprocess.run(["litestream", "restore", "-o", copy, replica], capture_output=True)
        return copy.exists() and b"HTTP 200" in copy.read_bytes()

    until(has_replicated)
    litestream.terminate()
    litestream.wait()
    shop.send(events[1])
    shop.settle()
    shop.stop()

    for file in shop.folder.glob("paidonce.db*"):
        file.unlink()
    shutil.copy(copy, database)
    shop.start()
    assert [shop.send(event).json()["result"] for event in events] == ["duplicate", "accepted"]
    assert (shop.api("stats")["restored"], shop.api("payments/pi_after")["review"]) == (True, "after_restore")
    assert "every invariant holds" in shop.run("doctor")
    shop.run("resume", "--delivered")
    shop.settle()
    assert (shop.api("stats")["orders"]["paid"], len(shop.stand_in.calls)) == (2, 2)


def test_the_release_binary_has_no_crash_points():
    assert b"PAIDONCE_CRASH_AT" not in Path(BINARY).read_bytes()
