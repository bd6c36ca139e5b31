"""What these tests need of the machine, and how they run its programs."""

import os
import shutil
import subprocess

# Each Debian package, with a file or program that shows that it is installed.
_PACKAGES = {
    "buildah": "buildah",
    "busybox-static": "/usr/share/doc/busybox-static",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/ptp",
    "debootstrap": "debootstrap",
    "git": "git",
    "iproute2": "ip",
    "iptables": "iptables",
    "openssl": "openssl",
    "procps": "pgrep",
    "runc": "runc",
    "util-linux": "nsenter",
}
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def lacks():
    """Return a sentence for each thing that keeps the tests from running here."""
    problems = [] if os.geteuid() == 0 else ["Run it as root."]
    missing = [
        package
        for package, proof in _PACKAGES.items()
        if not (shutil.which(proof, os.F_OK, SYSTEM_PATH) or os.access(proof, os.F_OK))
    ]
    if missing:
        install = f"apt-get install --no-install-recommends {' '.join(missing)}"
        problems.append(f"Debian packages are missing: {install}")
    return problems


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout.strip()
