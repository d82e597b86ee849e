"""moto's S3 server on 127.0.0.1, for the `s3` and `bucket` fixtures. Tests that use them are slow."""

import os
import subprocess
import sys
import uuid
from importlib.util import find_spec

import pytest

# With these and a loopback endpoint, no client looks for credentials or a region anywhere else.
SETTINGS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ALLOW_HTTP": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


class Server:
    """A process of its own, so that a client that holds the GIL cannot block it. It keeps its objects while stopped."""

    def __init__(self):
        import boto3

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, __file__], env=os.environ | SETTINGS, **pipes)
        self.endpoint = f"http://127.0.0.1:{self._ask('start')}"
        self.environment = SETTINGS | {"AWS_ENDPOINT_URL": self.endpoint}
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.endpoint, **keys)

    def _ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def start(self):
        self._ask("start")

    def stop(self):
        self._ask("stop")

    def requests(self):
        """Each `METHOD /bucket/key` since the last call."""
        return [line for line in self._ask("requests").split("\t") if line]

    def put(self, url, content):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def get(self, url):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def delete(self, url):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        self.client.delete_object(Bucket=bucket, Key=key)

    def list(self, url):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
        return [f"s3://{bucket}/{one['Key']}" for page in pages for one in page.get("Contents", ())]


def _isolate(patch, environment):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in environment.items():
        patch.setenv(name, value)


@pytest.fixture(scope="session")
def _s3_server():
    if not all(map(find_spec, ("moto", "flask", "boto3", "obstore"))):
        pytest.skip("needs the integration extra")
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, SETTINGS)
        server = Server()
    with server.process:
        yield server


@pytest.fixture
def s3(_s3_server, monkeypatch):
    """The server, with the environment pointing at it."""
    _isolate(monkeypatch, _s3_server.environment)
    _s3_server.start()
    return _s3_server


@pytest.fixture
def bucket(s3):
    """The URL of a new bucket, such as s3://lake-1a2b3c4d."""
    name = f"lake-{uuid.uuid4().hex[:8]}"
    s3.client.create_bucket(Bucket=name)
    return f"s3://{name}"


def _serve():
    import logging
    import threading

    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto, seen, server, port, turn = create_backend_app("s3"), [], None, 0, threading.Lock()

    def app(environ, respond):
        # S3 applies each request as a whole, which moto's threads do not.
        with turn:
            seen.append(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}")
            return moto(environ, respond)

    for line in map(str.strip, sys.stdin):
        if line == "start" and server is None:
            server = make_server("127.0.0.1", port, app, threaded=True)
            port = server.port
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        elif line == "stop" and server is not None:
            server.shutdown()
            server.server_close()
            server = None
        print("\t".join(seen.pop(0) for _ in range(len(seen))) if line == "requests" else port, flush=True)


if __name__ == "__main__":
    _serve()
