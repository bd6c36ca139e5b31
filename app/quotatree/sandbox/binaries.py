"""Fetches pinned Kubernetes programs from conda-forge, once."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

from quotatree.cluster.errors import SetupError

KUBERNETES = "1.34.3"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm")


def kubernetes(version: str = KUBERNETES, folder: Path | None = None) -> Path:
    """Return a folder that holds PROGRAMS: the one given, or else the cached download."""
    if folder is None:
        packages = [f"kubernetes-server=={version}", f"kubernetes-client=={version}"]
        folder = fetch(
            f"kubernetes-{version}", [*packages, "etcd==3.4.16", "kubernetes-helm==4.2.0"]
        )
    if missing := [name for name in PROGRAMS if not os.access(folder / name, os.X_OK)]:
        raise SetupError(f"{folder} lacks these programs: {', '.join(missing)}")
    return folder.resolve()


def fetch(name: str, packages: list[str]) -> Path:
    """Install packages in the user's cache under a name, and return their `bin` folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quotatree"
    cache.mkdir(parents=True, exist_ok=True)
    prefix, wanted = cache / name, "\n".join(packages)
    receipt = prefix / "packages.txt"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            print(f"Fetching {', '.join(packages)} into {prefix}", file=sys.stderr, flush=True)
            asyncio.run(_install(packages, prefix))
            receipt.write_text(wanted)
    return prefix / "bin"


async def _install(packages: list[str], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SetupError(
            "fetching Kubernetes needs the demo extra: pip install '.[demo]'"
        ) from error
    try:
        platform = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=platform)
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise SetupError(
            f"cannot fetch from conda-forge ({cause}); --binaries DIR needs no download"
        ) from error
