"""Real servers on loopback, and a proxy that spoils what passes."""

import contextlib
import http.client
import http.server
import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import boto3
import botocore.config
import pytest

from .command import eventually

ROOT = Path(__file__).resolve().parents[2]
USER, SECRET = "sotto-test-user", "sotto-test-secret"


def missing(what):
    """CI has everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("SOTTO_REQUIRE_TOOLS") else pytest.skip)(f"needs {what}")


def tool(name):
    path = os.pathsep.join([str(ROOT / ".work/tools/bin"), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or missing(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(port, path):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply


class Minio(contextlib.AbstractContextManager):
    def __init__(self, folder):
        self.port, self._numbers = free_port(), itertools.count()
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
        self._process = subprocess.Popen(
            [tool("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", folder / "data"],
            env={"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET, **quiet},
        )
        eventually(lambda: (reply := fetch(self.port, "/minio/health/cluster")) and reply.status == 200)
        config = botocore.config.Config(proxies={})
        self.client = boto3.client(
            "s3", "us-east-1", None, False, None, f"http://127.0.0.1:{self.port}", USER, SECRET, config=config
        )

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def env(self, port=None):
        return {
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"bucket-{next(self._numbers)}"))
        return name

    def upload(self, folder, bucket, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.client.upload_file(str(path), bucket, f"{prefix}/{path.relative_to(folder)}")

    def names(self, bucket, prefix):
        return [file["Key"] for file in self.client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])]


class Proxy(http.server.ThreadingHTTPServer):
    """`fault(method, path)` gives None, a status, "cut", "stall", "slow", "stale" or "lose" (the reply)."""

    request_queue_size = 128

    def __init__(self, target, fault=lambda method, path: None):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.fault, self.seen = target, fault, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *details):
        self.shutdown()
        self.block_on_close = False
        super().__exit__(*details)


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        status, headers, data = fault, [("Content-Length", "0")], b""
        if not isinstance(fault, int):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                status, data = reply.status, reply.read()
                headers = [
                    (k, v) for k, v in reply.getheaders() if k.lower() not in ("transfer-encoding", "connection")
                ]
                headers += [] if reply.getheader("Content-Length") else [("Content-Length", str(len(data)))]
        self.server.seen.append((self.command, self.path, self.headers.get("Range"), len(data)))
        self.close_connection = fault in ("lose", "cut", "stall")
        if fault == "lose":
            return
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        if fault == "slow":
            for start in range(0, len(data), step := len(data) // 8 + 1):
                self.wfile.write(data[start : start + step])
                time.sleep(0.4)
        else:
            self.wfile.write(
                data[: len(data) // 2] if self.close_connection else data[::-1] if fault == "stale" else data
            )
        time.sleep(5 if fault == "stall" else 0)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def nginx(folder, origin_port, public):
    """The CDN of `infra/`, in front of an origin. Yields its port."""
    port, folder = free_port(), folder / "nginx"
    folder.mkdir()
    site = (ROOT / "infra/cdn/sotto.conf.template").read_text().replace("/var/cache/nginx", str(folder))
    for name, value in {"LISTEN": f"127.0.0.1:{port}", "ORIGIN": f"http://127.0.0.1:{origin_port}{public}"}.items():
        site = site.replace(f"${{SOTTO_CDN_{name}}}", value)
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    user = "user root;" if os.geteuid() == 0 else ""
    main = f"daemon off; {user} pid {folder}/pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    (folder / "nginx.conf").write_text(main)
    with subprocess.Popen([tool("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]) as process:
        try:
            eventually(lambda: fetch(port, "/"))
            yield port
        finally:
            process.terminate()
