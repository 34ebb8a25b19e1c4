"""Real servers on loopback, and an environment from which no other server can be reached."""

import contextlib
import http.client
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.storage import nginx
from helpers import require

RETRIES = 2
ACCESS_KEY, SECRET_KEY = "AKIDTESTS", "s3cr3t/of+the+tests"

_AMBIENT = re.compile(r"(AWS|HF|HUGGING_FACE|SHARDWISE_HTTP|RCLONE)_.*|.*_PROXY", re.IGNORECASE)
TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
# Looked up now, since `isolate` moves the home folder.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def isolate(monkeypatch, home, endpoint):
    """Hides the user's tokens, keys and proxies, and sends hf:// and s3:// to `endpoint`."""
    for name in list(os.environ):
        if _AMBIENT.fullmatch(name) or name in (*TRUST, "XDG_CACHE_HOME"):
            monkeypatch.delenv(name)
    home.mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("SHARDWISE_HTTP_RETRIES", str(RETRIES))
    monkeypatch.setenv("SHARDWISE_HTTP_BACKOFF", "0.002")


def make_certificate(stem, names=None, signer=None):
    """Writes STEM.pem and STEM.key: an authority, or with `signer` a server of these names."""
    argv = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN=test {stem.name}"]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    argv += ["-out", f"{stem}.pem", "-keyout", f"{stem}.key"]
    if signer:
        argv += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"]
        argv += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(argv, check=True, capture_output=True)


@dataclass
class Nginx:
    http: str
    https: str
    misnamed: str
    """Its certificate is from the same authority, for another host."""
    authority: Path
    log: Path

    def take_log(self):
        """The (path, bytes of the body) of each request since the last call."""
        # The one worker has logged all earlier requests by the time that it answers this one.
        connection = http.client.HTTPConnection(self.http.removeprefix("http://"))
        with contextlib.closing(connection):
            connection.request("GET", "/unlogged")
            connection.getresponse()
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [(path, int(size)) for size, path in (line.split(" ", 1) for line in lines)]


@contextlib.contextmanager
def nginx_serving(root, folder):
    """`root` at /, and again under /no-ranges/, /gzip/, /to-http/ and /to-https/."""
    require("nginx", nginx.find())
    make_certificate(folder / "authority")
    make_certificate(folder / "right", "IP:127.0.0.1", folder / "authority")
    make_certificate(folder / "wrong", "DNS:elsewhere.invalid", folder / "authority")
    plain, secure, misnamed = nginx.free_ports(3)
    server = Nginx(
        f"http://127.0.0.1:{plain}",
        f"https://127.0.0.1:{secure}",
        f"https://127.0.0.1:{misnamed}",
        folder / "authority.pem",
        folder / "access.log",
    )
    directives = f"""
        log_format sizes '$body_bytes_sent $uri';
        root "{root}";
        server {{
            listen 127.0.0.1:{plain};
            listen 127.0.0.1:{secure} ssl http2;
            ssl_certificate right.pem;
            ssl_certificate_key right.key;
            access_log access.log sizes;
            location = /unlogged {{ access_log off; return 204; }}
            location /no-ranges/ {{ alias "{root}/"; max_ranges 0; }}
            location /gzip/ {{ alias "{root}/"; gzip on; gzip_types *; }}
            location ~ ^/to-http(/.*) {{ return 302 {server.http}$1; }}
            location ~ ^/to-https(/.*) {{ return 301 {server.https}$1; }}
        }}
        server {{
            listen 127.0.0.1:{misnamed} ssl;
            ssl_certificate wrong.pem;
            ssl_certificate_key wrong.key;
        }}
    """
    with nginx.running(folder, plain, directives):
        yield server


def _find_rclone():
    for program in (_CACHE / "shardwise/rclone/bin/rclone", "rclone"):
        with contextlib.suppress(FileNotFoundError):
            usage = subprocess.run([program, "serve", "s3", "--help"], capture_output=True)
            if b"--auth-key" in usage.stdout:
                return program
    return None


@contextlib.contextmanager
def s3_serving(root, folder, *, signed=True, cached=False):
    """The endpoint of an S3 server whose buckets are the folders of `root`."""
    rclone = _find_rclone()
    require("rclone", rclone)
    [port] = nginx.free_ports(1)
    argv = [rclone, "serve", "s3", root, "--addr", f"127.0.0.1:{port}", "--read-only"]
    argv += ["--config", folder / "rclone.conf", "--cache-dir", folder]
    if not cached:  # It then sees every change, but lists the folder again for each request.
        argv += ["--dir-cache-time", "0s"]
    if signed:
        argv += ["--auth-key", f"{ACCESS_KEY},{SECRET_KEY}"]
    with nginx.listening(argv, port, folder / "rclone.log"):
        yield f"http://127.0.0.1:{port}"
