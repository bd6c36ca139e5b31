import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.docs import ROOT


def leftovers(folder):
    commands = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    return [*folder.iterdir(), *(line for line in commands.splitlines() if str(folder) in line)]


def test_the_built_wheel_runs_the_demo_from_an_empty_folder(programs, tmp_path):
    built, unpacked, home, scratch = (
        tmp_path / name for name in ("built", "unpacked", "home", "scratch")
    )
    home.mkdir(), scratch.mkdir()
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", built, ROOT],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(built.glob("*.whl"))).extractall(unpacked)
    assert (unpacked / "quotatree/sandbox/chart/templates/_helpers.tpl").is_file()
    env = os.environ | {
        "PYTHONPATH": str(unpacked),
        "HOME": str(home),
        "TMPDIR": str(scratch),
        "KUBECONFIG": str(home / "mine"),
    }
    command = [sys.executable, "-m", "quotatree", "demo", f"--binaries={programs}"]
    done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    for shown in (
        'exceeded hierarchical quota in namespace "team-a"',
        "is kept for others",
        "exceeded project quota",
        "├── service-a",
        "█",
    ):
        assert shown in done.stdout
    assert leftovers(scratch) == leftovers(home) == []


def test_keep_leaves_it_running_until_ctrl_c(programs, tmp_path):
    command = [
        Path(sys.executable).with_name("quotatree"),
        "demo",
        "--keep",
        f"--binaries={programs}",
    ]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            kubeconfig = (
                next(line for line in demo.stdout if "KUBECONFIG=" in line)
                .partition("=")[2]
                .strip()
            )
            flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={Path(kubeconfig).parent}"]
            refused = subprocess.run(
                [programs / "kubectl", *flags, "create", "configmap", "more", "-n", "team-a"],
                capture_output=True,
                text=True,
            )
            assert "exceeded hierarchical quota" in refused.stderr
            can_create = ["auth", "can-i", "create", "namespaces", "--as=lena"]
            subprocess.run([programs / "kubectl", *flags, *can_create], check=True)  # Delegation.
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert leftovers(tmp_path) == []


def test_ctrl_c_in_the_middle_cleans_up(programs, tmp_path):
    command = [sys.executable, "-m", "quotatree", "demo", f"--binaries={programs}"]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE, text=True
    ) as demo:
        next(line for line in demo.stdout if "Installing the chart" in line)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 130
    assert leftovers(tmp_path) == []


def test_a_folder_without_the_programs_is_named(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "quotatree", "demo", f"--binaries={tmp_path}"],
        capture_output=True,
        text=True,
    )
    assert done.stderr.startswith(f"quotatree: {tmp_path} lacks these programs: etcd,")
