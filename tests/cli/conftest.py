import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


class Plugin:
    """Runs `kubectl quotatree`, so that kubectl has to find the plugin."""

    def __init__(self, plane):
        self._env = plane.env | {
            "PATH": f"{plane.env['PATH']}{os.pathsep}{Path(sys.executable).parent}"
        }

    def run(self, *args, code=0, stdin=""):
        command = ["kubectl", "quotatree", *map(str, args)]
        done = subprocess.run(command, env=self._env, input=stdin, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def report(self, *args, **options):
        return json.loads(self.run(*args, "-o", "json", **options))


@pytest.fixture
def plugin(plane):
    return Plugin(plane)
