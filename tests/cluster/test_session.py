"""The embedded cluster, watched inside a network namespace that leads nowhere."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.namespaces import needs_namespaces
from tests.tiny import CORPUS, QUICK

# An outward address and a default route, on a cable whose other end is not plugged in.
NAMESPACE = [
    *("unshare", "--map-root-user", "--net", "sh", "-ec"),
    "ip link set lo up; ip link add out type veth peer name nowhere;"
    "ip address add 192.0.2.2/24 dev out; ip link set out up; ip link set nowhere up;"
    'ip route add default via 192.0.2.1; exec "$@"',
    "sh",
]
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


def observe(pid):
    """The namespace's listening addresses, and the neighbours that it has tried to reach."""
    tables = Path(f"/proc/{pid}/net")
    sockets = [row.split() for name in ("tcp", "tcp6") for row in (tables / name).open()]
    listening = {row[1].partition(":")[0] for row in sockets if row[3] == "0A"}
    return listening, set((tables / "arp").read_text().splitlines()[1:])


@needs_namespaces
def test_embedded_ray_listens_on_loopback_and_calls_nobody(bert, tmp_path):
    keys = QUICK | CORPUS | {"model": bert, "output": tmp_path / "run", "workers": 2}
    command = [sys.executable, "-m", "kshot", "run", "lpd", *(f"{k}={v}" for k, v in keys.items())]
    home = tmp_path / "home"
    home.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    listening, called = set(), set()
    with psutil.Popen([*NAMESPACE, *command], env=environment) as process:
        time.sleep(1)  # until it has left this namespace
        while process.status() != psutil.STATUS_ZOMBIE:
            with suppress(OSError):  # it may end while we look
                addresses, neighbours = observe(process.pid)
                listening |= addresses
                called |= neighbours
            time.sleep(0.1)
    assert process.wait() == 0
    assert (tmp_path / "run/encoder/model.safetensors").exists()
    assert listening
    assert listening <= LOOPBACK
    assert not called
    assert not (home / ".ray").exists()
