"""A real S3 server, SeaweedFS, that asks for a key."""

import json
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.cluster.namespaces import wait_for

SECRET = secrets.token_hex(16)
_MAKE_BUCKET = """
import sys
from pyarrow import fs
bucket, path = fs.FileSystem.from_uri(sys.argv[1] + "&allow_bucket_creation=true")
bucket.create_dir(path)
bucket.open_output_stream(f"{path}/ready").close()
"""

needs_s3 = pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS: see the Makefile")


@contextmanager
def s3_server(folder, host="127.0.0.1", inside=()):
    """Gives a function from a path in the bucket to its URI. `inside` prefixes each command."""
    key = {"accessKey": "kshot", "secretKey": SECRET}
    identity = {"name": "kshot", "credentials": [key], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = [
        f"{s}.port{kind}" for s in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    with ExitStack() as sockets:
        free = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in services]
        ports = {name: each.getsockname()[1] for name, each in zip(services, free, strict=True)}
    options = ports | {"dir": folder, "ip": host, "s3.config": folder / "s3.json"}
    options |= {"s3.port.iceberg": 0, "master.telemetry": False, "master.volumeSizeLimitMB": 64}
    options |= {"volume.max": 64, "volume.minFreeSpace": 0}
    command = [*inside, "weed", "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]

    def uri(path):
        endpoint = f"scheme=http&endpoint_override={host}:{ports['s3.port']}&region=us-east-1"
        return f"s3://kshot:{SECRET}@bucket/{path}?{endpoint}"

    def is_ready():
        make = [*inside, sys.executable, "-c", _MAKE_BUCKET, uri("probe")]
        return subprocess.run(make, capture_output=True).returncode == 0

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_ready)
            yield uri
        finally:
            server.kill()
