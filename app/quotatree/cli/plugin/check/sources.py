"""Has kubectl read the user's files, and tells which file each object came from."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.core import Json

_SUFFIXES = (".json", ".yaml", ".yml")  # kubectl reads only these in a folder.
_FILES_AT_ONCE = 100  # A command line on Windows has at most 32,767 characters.
# kubectl does not say where an object came from, so it is given this one after each file.
_END = {"apiVersion": "v1", "kind": "EndOfFile", "metadata": {"name": "end"}}
_HELM_COMMENT = re.compile(r"^# Source: (\S+/(?:templates|crds)/.*?)\s*$", re.MULTILINE)


class Source(NamedTuple):
    file: str  # It is empty for standard input.
    objects: list[Json]
    templates: Mapping[tuple[str, str], str] = {}  # Helm's, by each object's kind and name.

    def file_of(self, obj: Json) -> str:
        return self.templates.get(_named(obj), self.file)


def named_by(args: argparse.Namespace, kubectl: Kubectl) -> list[Source]:
    if (folder := args.kustomize) is not None:
        return [Source(folder, list(kubectl.manifests(f"--kustomize={folder}", stdin=b"")))]
    return list(from_files(kubectl, args.filename, recursive=args.recursive))


def from_files(kubectl: Kubectl, names: list[str], *, recursive: bool) -> Iterator[Source]:
    for are_streams, some in groupby(names, _is_a_stream):
        if are_streams:
            for name in some:
                text = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
                (objects,) = _objects_in(kubectl, ["-"], text)
                yield Source("", objects, _templates_in(text))
            continue
        files = [file for name in some for file in _files_at(name, recursive=recursive)]
        for start in range(0, len(files), _FILES_AT_ONCE):
            batch = files[start : start + _FILES_AT_ONCE]
            for file, objects in zip(batch, _objects_in(kubectl, batch), strict=True):
                # Helm's output that is kept in a folder is there for another tool to apply.
                is_named = file in names and Path(file).is_file()
                yield Source(
                    file, objects, _templates_in(Path(file).read_bytes()) if is_named else {}
                )


def _is_a_stream(name: str) -> bool:
    """A shell gives `<(command)` as a pipe that kubectl would not inherit."""
    return name == "-" or Path(name).is_fifo()


def _files_at(name: str, *, recursive: bool) -> list[str]:
    if not Path(name).is_dir():
        return [name]
    found = Path(name).glob("**/*" if recursive else "*")
    return [str(path) for path in sorted(found) if path.suffix in _SUFFIXES and not path.is_dir()]


def _objects_in(kubectl: Kubectl, files: list[str], stdin: bytes = b"") -> list[list[Json]]:
    found: list[list[Json]] = [[]]
    with tempfile.TemporaryDirectory() as folder:
        end = Path(folder, "end.json")
        end.write_text(json.dumps(_END))
        flags = [_flag_for(name) for file in files for name in (file, str(end))]
        for obj in kubectl.manifests(*flags, stdin=stdin):
            if obj == _END:
                found.append([])
            else:
                found[-1].append(obj)
    return found[:-1]


def _flag_for(name: str) -> str:
    """kubectl reads the value as a row of CSV, which is how `-f a.yaml,b.yaml` works."""
    escaped = name.replace('"', '""')
    return f'--filename="{escaped}"' if Path(name).exists() else f"--filename={name}"


def _templates_in(content: bytes) -> dict[tuple[str, str], str]:
    """Return nothing unless `helm template` printed this. PowerShell saves that as UTF-16."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    parts, found = _HELM_COMMENT.split(text.replace("\r", "\n")), {}
    for template, body in zip(parts[1::2], parts[2::2], strict=True):
        import yaml  # That is slow, and only Helm's output needs it.

        found["", ""] = template  # So that even a chart of nothing but Lists is known as Helm's.
        with suppress(yaml.YAMLError):  # kubectl has read it, and is more lenient.
            found |= dict.fromkeys(map(_named, yaml.load_all(body, yaml.CBaseLoader)), template)
    return found


def _named(obj: object) -> tuple[str, str]:
    if not (isinstance(obj, dict) and isinstance(obj.get("metadata"), dict)):
        return "", ""
    return str(obj.get("kind")), str(obj["metadata"].get("name"))
