"""Three hosts and their network, made of namespaces inside one user namespace.

Root in there is an ordinary user outside, so the kernel refuses it the machine's sysctls, routes,
mounts and cgroups. No link leads out. All processes descend from one that reads a pipe from us, so
the kernel removes everything when we end, however we end.
"""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.nodes.machine import SYSTEM_PATH, output

OWNER = 200000  # Who the hosts' root is on the machine. Their other users follow it.
CONTROL_ADDRESS = "10.0.0.1"
SERVICES = "10.96.0.0/16"
PODS = "10.244.0.0/16"

_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--pid", "--fork")
# With SIGCHLD ignored, the kernel reaps the orphans that this process inherits.
_INIT = ("env", "--ignore-signal=CHLD", "cat")
_PREPARE = """
hostname "$1"
mount -t proc proc /proc
ip link set lo up
# This is the network namespace's own setting. The CNI plugin would write it if it were not 1.
echo 1 > /proc/sys/net/ipv4/ip_forward
mount --bind /proc/sys /proc/sys
for target in /proc/sys $(findmnt -Rrno TARGET /sys); do mount -o remount,bind,ro "$target"; done
mount -t tmpfs tmpfs /run
mount --bind "$2/lib" /var/lib
mount --bind "$2/log" /var/log
mount --make-rshared /
"""


class Host:
    def __init__(self, name, launcher):
        self.name = name
        self._holder = subprocess.Popen(
            [*launcher, *_INIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        self._holder.stdin.write(b"\n")
        assert self._holder.stdout.readline(), f"cannot make the namespaces of {name}"
        self.pid = self._holder.pid
        while Path(f"/proc/{self.pid}/comm").read_text() != "cat\n":
            self.pid = int(output("pgrep", "--parent", self.pid))

    def command(self, *command):
        """Return a command that runs another as this host's root."""
        enter = ("nsenter", f"--target={self.pid}", "-U", "-m", "-n", "-p", "-u", "-i")
        return [*enter, "env", "-i", f"PATH={SYSTEM_PATH}", "HOME=/run", *command]

    def run(self, *command, **options):
        return output(*self.command(*command), **options)

    def ip(self, *lines):
        self.run("ip", "-batch", "-", input="\n".join(lines))

    def end(self):
        self._holder.communicate()


class Node(Host):
    def __init__(self, number, control):
        super().__init__(f"n{number}", control.command("unshare", *_NAMESPACES))
        self.address, self.pods = f"10.0.0.1{number}", f"10.244.{number}.0/24"
        self.mac = f"02:00:00:00:00:1{number}"


@contextmanager
def hosts(folder):
    """Yield the control plane's host and two nodes. Each keeps its /var in `folder`."""
    as_owner = ("setpriv", f"--reuid={OWNER}", f"--regid={OWNER}", "--clear-groups")
    unshare = ("unshare", "--user", "--propagation=unchanged", *_NAMESPACES)
    control = Host("control", [*as_owner, "env", "-i", f"PATH={SYSTEM_PATH}", *unshare])
    nodes = []
    try:
        for ids in ("uid_map", "gid_map"):
            Path(f"/proc/{control.pid}/{ids}").write_text(f"0 {OWNER} 65536")
        control.run("mount", "--make-rprivate", "/")
        control.run("mount", "--bind", "/dev/null", "/dev/kmsg")
        nodes += (Node(number, control) for number in (1, 2))
        os.chown(folder, OWNER, OWNER)
        for host in (control, *nodes):
            home = folder / host.name
            host.run("mkdir", "--parents", home / "lib", home / "log")
            host.run("sh", "-ec", _PREPARE, "-", host.name, home)
        _wire(control, nodes)
        yield control, nodes
    finally:
        for host in (control, *nodes):
            host.end()


def _wire(control, nodes):
    control.ip(
        "link add br0 address 02:00:00:00:00:01 type bridge",
        f"addr add {CONTROL_ADDRESS}/24 dev br0",
        "link set br0 up",
        f"route add {SERVICES} dev br0",  # A Service's address needs a route to be translated.
    )
    for node, other in (nodes, reversed(nodes)):
        pair = ("type", "veth", "peer", "name", "eth0", "address", node.mac, "netns", node.pid)
        # The node's pid is the machine's, so this enters the network namespace alone.
        output("nsenter", f"--target={control.pid}", "--net", "ip", "link", "add", node.name, *pair)
        # Peers never forget a node's MAC address, so a lost node causes silence and no error.
        control.ip(
            f"link set {node.name} master br0 up",
            f"route add {node.pods} via {node.address}",
            f"neigh add {node.address} lladdr {node.mac} dev br0 nud permanent",
        )
        node.ip(
            f"addr add {node.address}/24 dev eth0",
            "link set eth0 up",
            f"route add {SERVICES} via {CONTROL_ADDRESS}",
            f"route add {other.pods} via {other.address}",
            f"neigh add {other.address} lladdr {other.mac} dev eth0 nud permanent",
        )


@contextmanager
def on_network_of(host):
    """Move this thread, and the threads and programs that it starts, to a host's network."""
    with Path("/proc/thread-self/ns/net").open() as home:
        with Path(f"/proc/{host.pid}/ns/net").open() as there:
            _enter(there)
        try:
            yield
        finally:
            _enter(home)


def _enter(namespace):
    # Python has os.setns only from 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
