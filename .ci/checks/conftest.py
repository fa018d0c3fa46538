import os
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from shop import BINARY, Shop, StandIn, printed_to


@pytest.fixture
def spawn():
    """Starts programs, and ends those still running when the test does."""
    children = []

    def start(*argv, **options):
        children.append(subprocess.Popen(argv, stdin=subprocess.DEVNULL, **options))
        return children[-1]

    yield start
    for child in reversed(children):
        child.terminate()
        child.wait(60)


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server
        server.shutdown()


@pytest.fixture
def shop(tmp_path, spawn, stand_in):
    return Shop(tmp_path, spawn, stand_in)


@pytest.fixture
def demo(tmp_path, spawn):
    """What a running demo has printed, by label."""
    log = tmp_path / "demo.log"
    spawn(BINARY, "demo", stdout=log.open("w"), cwd=tmp_path)
    return printed_to(log)


@pytest.fixture
def page():
    """A browser's page. A console error, such as a breach of the security policy, fails the test."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path="/usr/bin/chromium", args=quiet, chromium_sandbox=os.geteuid() != 0
        )
        page, errors = browser.new_page(), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        assert [error for error in errors if "status of 401" not in error] == []
