import re

import pytest

from quotatree.sandbox import release
from tests.support import references
from tests.support.docs import ROOT, blocks, shell


def test_the_reference_pages_match_the_code():
    for path, text in references.pages().items():
        assert path.read_text() == text, "run make docs"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_the_quickstart_prints_what_the_readme_shows(own_plane):
    release.install(own_plane)
    release.Replica(own_plane).wait_until_ready()
    printed = shell(
        own_plane, "".join(blocks("README.md", "Quickstart", "sh")), stop_on_error=False
    ).stdout
    (shown,) = blocks("README.md", "Quickstart", "text")
    assert " ".join(shown.split()) in " ".join(printed.split())


def test_every_manifest_in_the_docs_applies_without_a_complaint(api, plane):
    pages = sorted((ROOT / "docs").glob("*.md"))
    manifests = [
        text
        for page in pages
        for text in re.findall(r"^```yaml\n(apiVersion.*?)^```", page.read_text(), re.M | re.S)
    ]
    assert len(manifests) >= 3
    for text in manifests:
        if "cert-manager.io" not in text:
            done = plane.run("kubectl", "apply", "-f", "-", stdin=text)
            assert done.returncode == 0, done.stderr
            assert "counts" not in done.stderr


@pytest.mark.parametrize(
    ("page", "headings"),
    [
        ("docs/sharing.md", ["A department", "Guarantees", "Raises", "GPU models"]),
        ("docs/ci.md", ["In a pipeline"]),
    ],
)
def test_the_examples_print_what_the_page_shows(api, plane, tidy, tmp_path, page, headings):
    for heading in headings:
        done = shell(plane, f"export TMPDIR={tmp_path}\n" + "".join(blocks(page, heading, "sh")))
        assert done.returncode == 0, done.stdout
        for line in "".join(blocks(page, heading, "text")).splitlines():
            assert line in done.stdout
