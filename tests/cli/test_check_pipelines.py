"""Kustomize, Argo CD, and the file that a failure names. No Argo CD runs here."""

import json
import subprocess

import pytest
import yaml

from tests.support import manifests as m
from tests.support.plugin import asked

pytestmark = pytest.mark.usefixtures("tidy")

CPU = {"cpu": "1"}


def for_argo(obj, **annotations):
    obj["metadata"]["annotations"] = {
        f"argocd.argoproj.io/{name.replace('_', '-')}": value for name, value in annotations.items()
    }
    return obj


def test_a_failure_names_the_file_and_the_object_that_tips_it_over(api, plugin, tmp_path):
    _, org, a, _ = api.tree({"cpu": "3"})
    (tmp_path / "0-empty.yaml").write_text("# Nothing\n")
    for file, name in (("1.yaml", "x"), ('2, "new".yaml', "w"), ("3.yaml", "z")):
        (tmp_path / file).write_text(
            yaml.safe_dump(m.workload(replicas=2, requests=CPU, name=name))
        )
    file = tmp_path / '2, "new".yaml'
    (row,) = plugin.report("check", "-n", a, "-f", tmp_path, code=1)["limits"]
    assert row["tippedBy"] == {"file": str(file), "object": f"Deployment w in {a}"}
    assert row["overBy"] == "3"
    said = " ".join(plugin.run("check", "-n", a, "-f", tmp_path, code=1).split())
    overflow = f"overfills HRQ {org}/limits: the files need cpu=3 more than there is room for"
    assert f"cpu 0 6 6 3 over by 3 {file}: Deployment w in {a} {overflow}" in said
    file.write_text("apiVersion: v1\nkind: Secret\nmetadata: {}\n")
    said = plugin.run("check", "-n", a, "-f", tmp_path, code=2)
    assert f"{file}: a Secret has no metadata.name" in said


def test_helms_output_names_its_templates_however_it_is_saved(api, plugin, tmp_path):
    _, _, a, _ = api.tree({"pods": "1"})
    test_pod = m.pod()
    test_pod["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    templates = {"web.yaml": m.workload(replicas=2), "tests/pod.yaml": test_pod}
    text = "".join(
        f"---\n# Source: shop/templates/{name}\n{yaml.safe_dump(obj)}"
        for name, obj in templates.items()
    )
    (tmp_path / "out.yaml").write_text(text, "utf-16", newline="\r\n")  # As PowerShell saves it.
    command = ["bash", "-c", f"kubectl quotatree check -n {a} -o json -f <(cat out.yaml)"]
    piped = subprocess.run(command, env=plugin.env, cwd=tmp_path, capture_output=True).stdout
    saved = plugin.run("check", "-n", a, "-o", "json", "-f", tmp_path / "out.yaml", code=1)
    for printed in (piped, saved):
        (row,) = json.loads(printed)["limits"]
        assert (row["asked"], row["tippedBy"]["file"]) == ("2", "shop/templates/web.yaml")


def test_a_kustomization_is_built(api, plugin, tmp_path):
    _, _, a, _ = api.tree({"pods": "2"})
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(m.workload()))
    overlay = {"resources": ["web.yaml"], "namespace": a, "replicas": [{"name": "web", "count": 3}]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    (row,) = plugin.report("check", "-k", tmp_path, code=1)["limits"]
    assert (row["asked"], row["tippedBy"]["file"]) == ("3", str(tmp_path))
    (tmp_path / "web.yaml").unlink()
    assert "web.yaml" in plugin.run("check", "-k", tmp_path, code=2)


def test_an_argo_cd_hook_replaces_the_last_one_and_ends_before_the_rest(api, plugin):
    quota, _, a, _ = api.tree({"cpu": "2", "count/jobs.batch": "1"})
    api.make(m.workload("Job", 1, CPU, "migrate"), a)
    api.used_becomes(quota, {"cpu": "1", "count/jobs.batch": "1"})
    job, web = m.workload("Job", 2, CPU, "migrate"), m.workload(replicas=2, requests=CPU)
    m.with_pod(job, containers=[m.container(requests=CPU, image="app:next")])
    never = [
        for_argo(m.workload("Job", 9, CPU, name), hook=hook)
        for name, hook in (("x", "Skip"), ("z", "SyncFail"))
    ]
    assert asked(plugin.check(a, web, for_argo(job, hook="PreSync"), *never)) == {
        "cpu": ("1", False)
    }
    assert asked(plugin.check(a, web, for_argo(job, hook="PostSync"), code=1))["cpu"] == ("3", True)
    assert "immutable" in plugin.run(
        "check", "-n", a, "--no-argocd", "-f", "-", stdin=json.dumps(job), code=2
    )


def test_each_sync_wave_must_fit_before_the_next_begins(api, plugin):
    quota, _, a, _ = api.tree({"cpu": "2"})
    api.make(m.workload(replicas=2, requests=CPU, name="old"), a)
    api.used_becomes(quota, {"cpu": "2"})
    old, new = m.workload(replicas=0, requests=CPU, name="old"), m.workload(requests=CPU)
    report = plugin.check(a, m.pod(requests=CPU), new, for_argo(old, sync_wave="-1"))
    assert "if another tool will, add --no-argocd" in report["notes"][0]
    assert asked(plugin.check(a, new, for_argo(old, sync_wave="1"), code=1)) == {"cpu": ("1", True)}
