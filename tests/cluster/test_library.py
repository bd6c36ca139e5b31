import subprocess
import sys


def test_the_service_loads_none_of_the_generated_classes():
    code = "import sys, quotatree.service; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kubernetes_asyncio.config.kube_config" in loaded
    generated = ("kubernetes_asyncio.client.models.", "kubernetes_asyncio.client.api.")
    assert [name for name in loaded if name.startswith(generated)] == []
