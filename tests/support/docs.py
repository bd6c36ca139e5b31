"""Reads the docs, and runs their shell commands as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def prose(path):
    """Return a page without its fenced blocks."""
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)


def anchors(path):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(path):
    """Return the file and the anchor, which may be empty, of each of a page's relative links."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(path))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in found]


def blocks(page, heading, language):
    """Return the fenced blocks of one language under a heading."""
    section = re.split(rf"^#+ {re.escape(heading)}\n", (ROOT / page).read_text(), flags=re.M)[1]
    section = re.split(r"^##+ ", section, flags=re.M)[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, flags=re.M | re.S)


def shell(plane, script, stop_on_error=True):
    env = plane.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{plane.env['PATH']}"}
    command = ["bash", "-ec" if stop_on_error else "-c", script]
    return subprocess.run(
        command, env=env, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run_blocks(plane, page, *headings):
    for heading in headings:
        scripts = blocks(page, heading, "sh")
        assert scripts
        for script in scripts:
            done = shell(plane, script)
            assert done.returncode == 0, done.stdout


def follow(plane, folder, page, headings, user="", status=0):
    """Run each section's commands in a folder, and check what the page shows of their output.

    A `user` runs them in place of the cluster's admin. In what is shown, … stands for any text.
    """
    start, printed = f"cd {folder}\n", ""
    if user:
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = user
        (folder / "user.kubeconfig").write_text(json.dumps(config))
        start += f"export KUBECONFIG={folder}/user.kubeconfig\n"
    for heading in headings:
        scripts = blocks(page, heading, "sh")
        assert scripts
        done = shell(plane, start + "".join(scripts))
        assert done.returncode == status, done.stdout
        assert missing_from(done.stdout, page, heading) == [], done.stdout
        printed += done.stdout
    return printed


def missing_from(output, page, heading):
    """Return the lines of output that a section shows, and that were not printed."""
    said, shown = " ".join(output.split()), "".join(blocks(page, heading, "text")).splitlines()
    return [
        line
        for line in shown
        if not all(part in said for part in " ".join(line.split()).split("…"))
    ]
