"""Several hosts on this machine: namespaces on a bridge, an image registry, and a Docker engine in each.

The bridge lives in a namespace of its own with no way out, so nothing here can reach another machine. Each
host also has its own process tree and mounts, which end when the process that made them does.
"""

import ctypes
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from support.servers import wait_until

PROGRAMS = ("unshare", "nsenter", "ip", "docker", "dockerd", "docker-registry")
HUB_ADDRESS = "10.213.0.1"
REGISTRY, PRIVATE_REGISTRY = f"{HUB_ADDRESS}:5000", f"{HUB_ADDRESS}:5001"
"""Two doors to the same images. The second needs `LOGIN`."""
LOGIN = "tester:sesame"
_HTPASSWD = "tester:$2b$04$GQL5YP13CqwHqAmgxT.u7uHuaFpHhTRAK8WgA9uL3cOVzFexJvB.a\n"
_CLONE_NEWNET = 0x40000000
_BOOT = """
hostname "$1"; ip link set lo up
mount -t tmpfs tmpfs /run
mount --bind "$2" /etc/resolv.conf
echo booted; read -r _
"""


def run(*command, check=True, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not (check and finished.returncode), f"{command}\n{finished.stdout}{finished.stderr}"
    return finished


class Host:
    def __init__(self, name, address, folder):
        self.name, self.address, self.folder = name, address, folder
        self.docker_host = f"unix://{folder}/docker.sock"
        self._daemons = []
        folder.mkdir()
        resolver = self.write("resolv.conf", f"nameserver {HUB_ADDRESS}\n")
        namespaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-ec", _BOOT, "boot", name, resolver],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout.readline() == b"booted\n"
        self.pid = self._holder.pid
        processes = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", processes]

    def write(self, name, content):
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def start(self, program, *arguments):
        """A daemon, with its log in the host's folder."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        with (self.folder / f"{program}.log").open("ab") as log:
            command = [*self.enter, program, *map(str, arguments)]
            self._daemons.append(
                subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
            )

    def docker(self, *arguments, **options):
        return run("docker", f"--host={self.docker_host}", *arguments, **options).stdout.strip()

    def close(self):
        self._holder.communicate()
        for daemon in self._daemons:
            daemon.wait()


class Network:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cgroup = f"/{folder.name}"
        self._cleanup = cleanup
        self._count = 1
        self.hub = self._boot("hub", HUB_ADDRESS)
        # A bridge with no address of its own borrows a port's, and would lose it when that host is cut off.
        self.hub.run("ip", "link", "add", "br0", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        self.hub.run("ip", "address", "add", f"{HUB_ADDRESS}/24", "dev", "br0")
        storage = {"filesystem": {"rootdirectory": str(self.hub.folder / "images")}}
        settings = {"version": 0.1, "storage": storage, "http": {"addr": REGISTRY}}
        self.hub.start("docker-registry", "serve", self.hub.write("registry.yml", settings))
        users = {"htpasswd": {"realm": "test", "path": str(self.hub.write("htpasswd", _HTPASSWD))}}
        settings |= {"http": {"addr": PRIVATE_REGISTRY}, "auth": users}
        self.hub.start("docker-registry", "serve", self.hub.write("private.yml", settings))

    def add_host(self, name):
        self._count += 1
        host = self._boot(name, f"{HUB_ADDRESS.removesuffix('.1')}.{self._count}")
        run(
            "ip",
            "link",
            "add",
            name,
            "netns",
            self.hub.pid,
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            host.pid,
        )
        self.hub.run("ip", "link", "set", name, "master", "br0", "up")
        host.run("sh", "-ec", f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
        return host

    def add_engine(self, name):
        host = self.add_host(name)
        settings = {
            "hosts": [host.docker_host],
            "data-root": str(host.folder / "docker"),
            "cgroup-parent": f"{self.cgroup}/{name}",
            "insecure-registries": [REGISTRY, PRIVATE_REGISTRY],
        }
        host.start("dockerd", f"--config-file={host.write('daemon.json', settings)}")
        wait_until(lambda: host.docker("version", "--format={{.Server.Version}}", check=False))
        return host

    @contextmanager
    def cut_off(self, host):
        """Its packets vanish, and nothing tells either side."""
        self.hub.run("ip", "link", "set", host.name, "nomaster")
        try:
            yield
        finally:
            self.hub.run("ip", "link", "set", host.name, "master", "br0")

    def threads(self, count):
        """A pool whose sockets and child processes are on this network, and on no other."""
        return ThreadPoolExecutor(count, initializer=self._join)

    def call(self, function, *arguments, **options):
        with self.threads(1) as pool:
            return pool.submit(function, *arguments, **options).result()

    def _join(self):
        with Path(f"/proc/{self.hub.pid}/ns/net").open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0

    def _boot(self, name, address):
        host = Host(name, address, self.folder / name)
        self._cleanup.callback(host.close)
        return host


@contextmanager
def network():
    with ExitStack() as cleanup:
        # Socket paths must be short.
        folder = Path(tempfile.mkdtemp(prefix="mlmodelscope-hosts-", dir="/tmp"))
        cleanup.callback(shutil.rmtree, folder)
        cleanup.callback(_remove_cgroups, folder.name)
        yield Network(folder, cleanup)


def start_manager(hosts, images):
    """A swarm of one node, which has these images of this machine's own engine."""
    manager = hosts.add_engine("manager")
    with subprocess.Popen(["docker", "save", *images], stdout=subprocess.PIPE) as saving:
        manager.docker("load", stdin=saving.stdout)
    manager.docker("swarm", "init", f"--advertise-addr={manager.address}")
    return manager


def add_worker(hosts, manager, name):
    worker = hosts.add_engine(name)
    token = manager.docker("swarm", "join-token", "--quiet", "worker")
    worker.docker("swarm", "join", f"--token={token}", f"--advertise-addr={worker.address}", manager.address)
    wait_until(lambda: f"{name} Ready" in manager.docker("node", "ls", "--format={{.Hostname}} {{.Status}}"))
    return worker


def _remove_cgroups(name):
    cgroups = Path("/sys/fs/cgroup")
    for top in [cgroups / name, *cgroups.glob(f"*/{name}")]:
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
