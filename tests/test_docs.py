import json
import re
import sys

import pytest

from quotatree.sandbox import release
from tests.support import manifests as m
from tests.support import references
from tests.support.api import eventually
from tests.support.docs import ROOT, anchors, blocks, follow, links, missing_from, prose, shell
from tests.support.workloads import failed_creates

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])


def leads_somewhere(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", [references.flags, references.metrics, references.commands])
def test_the_reference_pages_match_the_code(page):
    assert references.path_of(page).read_text() == references.text_of(page), "run make docs"


@pytest.mark.usefixtures("programs")  # The page is written with helm.
def test_the_page_of_fields_matches_the_chart():
    page = references.fields
    assert references.path_of(page).read_text() == references.text_of(page), "run make docs"


def test_every_link_and_anchor_in_the_pages_leads_somewhere():
    found = [(page.name, link) for page in PAGES for link in links(page)]
    assert any(anchor for _, (_, anchor) in found)
    assert [(name, link) for name, link in found if not leads_somewhere(*link)] == []


def test_every_page_that_the_source_and_the_chart_name_exists():
    files = [
        *(ROOT / "app").rglob("*.py"),
        *(ROOT / "benchmarks").glob("*.py"),
        *(path for path in (ROOT / "charts").rglob("*") if path.is_file()),
    ]
    named = {
        link
        for path in files
        for link in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", path.read_text())
    }
    assert named
    assert [link for link in named if not leads_somewhere(ROOT / link[0], link[1])] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.glob("*.md")) - {path for path, _ in links(index)} == {index}


def test_the_engines_words_stay_in_the_pages_for_contributors():
    words = r"\b(?:ledger|vacanc|allowance|blind|stranger|inquir[yi]|a hold\b)\w*"
    using = {page.name for page in PAGES if re.search(words, prose(page), flags=re.I)}
    assert using == {"architecture.md", "contributing.md"}


def test_the_quickstart_prints_what_the_readme_shows(own_plane):
    release.install(own_plane)
    release.Replica(own_plane).wait_until_ready()
    printed = shell(
        own_plane, "".join(blocks("README.md", "Quickstart", "sh")), stop_on_error=False
    ).stdout
    (shown,) = blocks("README.md", "Quickstart", "text")
    assert " ".join(shown.split()) in " ".join(printed.split())
    own_plane.must(sys.executable, "-m", "quotatree.cli.plugin", "describe", "default")


def test_a_budget_is_shared_and_a_developer_finds_the_refusal(api, plane, tidy, tmp_path):
    follow(plane, tmp_path, "docs/sharing.md", ["A department", "Guarantees"])
    page, home, developer = "docs/developers.md", "retail-previews", api.tenant()
    api.grant(developer, "edit", home)
    eventually(
        lambda: missing_from(" ".join(failed_creates(api, home)), page, "Find the refusal"), []
    )
    headings = ["Find the refusal", "See your room", "A rolling update is stuck"]
    follow(plane, tmp_path, page, headings, developer.user)
    follow(plane, tmp_path, "docs/sharing.md", ["Raises", "GPU models"])
    refused = follow(plane, tmp_path, "docs/trail.md", ["See who was refused"])
    assert "deployment/load-test" in refused


def test_a_limit_is_proposed_for_teams_that_were_in_no_tree(api, plane, tmp_path):
    for name in ("commerce", "checkout", "search"):
        api.make(m.namespace(name))
    api.make(m.pod(requests={"cpu": "7"}), "search")
    printed = follow(plane, tmp_path, "docs/audit.md", ["Choose a limit"])
    assert "in use now 1 7" in " ".join(printed.split())


def test_a_pipeline_checks_a_chart_and_a_folder(api, plane, tmp_path):
    api.make(m.namespace("storefront"))
    api.enforce(m.hrq({"pods": "1"}), "storefront")
    pipeline = api.tenant()
    api.grant(pipeline, "edit", "storefront")
    plane.must("helm", "create", tmp_path / "shop")
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/web.yaml").write_text(json.dumps(m.workload(replicas=2)))
    follow(plane, tmp_path, "docs/ci.md", ["Check before you apply"], pipeline.user, status=1)


@pytest.mark.parametrize(
    ("page", "headings"),
    [
        ("docs/hierarchical-quotas.md", ["Create a tree and its quota", "Enforce it"]),
        ("docs/project-quotas.md", ["Create a project and its quota"]),
        (
            "docs/defaults.md",
            ["A cap for each child", "Default requests", "Give a namespace other defaults"],
        ),
    ],
)
def test_the_first_quotas_apply_without_a_warning(api, plane, tmp_path, page, headings):
    assert "Warning" not in follow(plane, tmp_path, page, headings)


def test_the_values_to_consider_first_are_valid(plane):
    (values,) = blocks("docs/install.md", "Values", "yaml")
    chart = ("quotatree", release.CHART, "-n", release.NAMESPACE)
    assert "kind: NetworkPolicy" in plane.must("helm", "template", *chart, "-f", "-", stdin=values)
