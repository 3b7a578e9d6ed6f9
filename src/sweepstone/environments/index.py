"""The host's package index and certificates, which builds need behind a mirror or a proxy."""

import configparser
import json
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PIP_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")


def _pip_setting(name: str) -> str | None:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read([Path(path).expanduser() for path in _PIP_FILES])
    return os.environ.get("PIP_" + name.upper().replace("-", "_")) or parser.get(
        "global", name, fallback=None
    )


def index_variables() -> dict[str, str]:
    """uv does not read pip's settings, so carry them over where uv has none of its own."""
    variables: dict[str, str] = {}
    index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or _pip_setting("index-url")
    if index:
        variables |= {"UV_DEFAULT_INDEX": index, "PIP_INDEX_URL": index}
    if (
        bundle := os.environ.get("SSL_CERT_FILE")
        or _pip_setting("cert")
        or os.environ.get("REQUESTS_CA_BUNDLE")
    ):
        variables["SSL_CERT_FILE"] = bundle
    return variables


@contextmanager
def served_settings() -> Iterator[str]:
    """An address on loopback where an image's build can fetch the settings. Empty if there are none.

    A build argument or a copied file would stay in the image, and an index's address may hold a password.
    """
    variables = index_variables()
    variables |= {k: v for k, v in os.environ.items() if k in _PROXIES or k.startswith("UV_INDEX")}
    if not variables:
        yield ""
        return
    bundle = Path(variables.pop("SSL_CERT_FILE", ""))
    body = json.dumps(
        {"variables": variables, "certificates": bundle.read_text() if bundle.is_file() else ""}
    )
    token = secrets.token_urlsafe()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not secrets.compare_digest(self.path.encode(), f"/{token}".encode()):
                self.send_error(404)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{token}"
        finally:
            server.shutdown()
