import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import psutil
import pytest
from helpers import free_port, wait_for
from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@pytest.fixture
def viewing(in_browser):
    return partial(serving, in_browser)


@contextmanager
def serving(in_browser, *command):
    port = free_port()
    environment = {**os.environ, "STREAMLIT_SERVER_PORT": str(port), "STREAMLIT_SERVER_HEADLESS": "true"}
    server = subprocess.Popen([sys.executable, "-m", *map(str, command)], env=environment)

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up)
        yield (page := in_browser(f"http://127.0.0.1:{port}"))
        expect(page.get_by_test_id("stException")).to_have_count(0)
        assert all(f"//127.0.0.1:{port}/" in url or url.startswith("data:") for url in page.requested)
        assert not [url for url in page.requested if url.endswith(("/x", "/x.png"))]
        assert {connection.laddr.ip for connection in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
    finally:
        server.kill()
        server.wait()
