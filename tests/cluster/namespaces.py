"""A real Ray cluster on one machine: each node has its own network, processes and private disk.

The nodes hang on a bridge in a further namespace, the user's "laptop". No route leads out of it.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

LAPTOP, HEAD, WORKER = "192.0.2.1", "192.0.2.2", "192.0.2.3"
DASHBOARD = f"http://{HEAD}:8265"
_OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
_OWN_MACHINE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def _can_isolate():
    probe = [*_OWN_NETWORK, *_OWN_MACHINE, "ip", "link", "add", "lan", "type", "bridge"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


needs_namespaces = pytest.mark.skipif(not _can_isolate(), reason="needs `unshare` and `ip`")


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


class Cluster:
    def __init__(self):
        self._root = Path(tempfile.mkdtemp(prefix="ks"))  # short, for Ray's socket paths
        self.private = self._root / "own"
        """The same path on every node, with other contents on each."""
        self.private.mkdir()
        (self._root / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks for its cloud
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self._root),
            "PYTHONPATH": str(self.private / "site"),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._nodes = {}

    def __enter__(self):
        bridge = f"ip link add lan type bridge; ip address add {LAPTOP}/24 dev lan"
        script = f"{bridge}; ip link set lan up; ip link set lo up; echo; exec cat"
        self._laptop = _started([*_OWN_NETWORK, "sh", "-ec", script], self.environment)
        self.on_laptop = ["nsenter", f"-t{self._laptop.pid}", "-U", "-n", "--preserve-credentials"]
        return self

    def __exit__(self, *_):
        for process in *self._nodes.values(), self._laptop:
            _end(process)
        shutil.rmtree(self._root, ignore_errors=True)

    def disk_of(self, address):
        """Where this node's `private` folder really is."""
        return self._root / address

    def start(self, address):
        (self.disk_of(address) / "site").mkdir(parents=True, exist_ok=True)
        role = f"--head --dashboard-host {HEAD} --temp-dir {self.private}/ray"
        script = f"""
            mount --bind {self.disk_of(address)} {self.private}; echo; read plugged_in
            ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up
            ray start {role if address == HEAD else f"--address {HEAD}:6379"} --num-cpus 1 \
                --node-ip-address {address} --object-store-memory 200000000 >&2
            echo; exec cat
        """
        node = _started([*self.on_laptop, *_OWN_MACHINE, "sh", "-ec", script], self.environment)
        self._nodes[address], cable = node, f"to{node.pid}"
        plug = f"ip link add {cable} up master lan type veth peer name eth0 netns {node.pid}"
        subprocess.run([*self.on_laptop, *plug.split()], check=True)
        node.stdin.write(b"\n")
        assert node.stdout.readline(), "Ray did not start"

    def lose(self, address):
        """Ends all of a node's processes at once, and with them its network."""
        _end(self._nodes.pop(address))

    def processes(self, address, title):
        found = []
        for process in self._nodes[address].children(recursive=True):
            with suppress(psutil.Error):
                found += [process] * " ".join(process.cmdline()).startswith(title)
        return found

    def run(self, *command, **environment):
        command = [*self.on_laptop, *map(str, command)]
        options = {"capture_output": True, "text": True, "timeout": 600}
        return subprocess.run(command, env=self.environment | environment, **options)

    def kshot(self, command, *arguments, **environment):
        return self.run("kshot", command, "--address", DASHBOARD, *arguments, **environment)

    def submit(self, command, keys, *options):
        overrides = (f"{key}={value}" for key, value in keys.items())
        return self.kshot("submit", *options, "--", *command.split(), *overrides)


def _started(command, environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = psutil.Popen(command, env=environment, **pipes)
    assert process.stdout.readline(), f"{command} failed"
    return process


def _end(process):
    with process:
        children = process.children(recursive=True)
        process.kill()
        psutil.wait_procs(children, timeout=2)
