from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import codes, refusal

GPU, PRODUCT = "nvidia.com/gpu", "nvidia.com/gpu.product"


def gpu_pod(product=None):
    return m.pod(limits={GPU: 1}, nodeSelector={PRODUCT: product} if product else {})


def test_one_gpu_model_is_capped_apart_from_the_rest(api):
    hard = {f"requests.{GPU}": "1", "secrets": "0"}
    quota, org, a, _ = api.tree(hard, nodeSelector={PRODUCT: "H100"})
    assert codes(api.create(gpu_pod("A100"), a) for _ in range(3)) == {201: 3}
    api.make(gpu_pod("H100"), a)
    assert "rule those out" not in refusal(api.create(gpu_pod("H100"), a))
    assert f"give it a nodeSelector with another {PRODUCT}" in refusal(api.create(gpu_pod(), a))
    refusal(api.create(m.secret(), a))
    api.used_becomes(quota, hard)
    assert api.get(m.resource_quota({}, names.MIRROR), org) is None
    api.ready(api.patch(quota, {"spec": {"nodeSelector": {PRODUCT: "A100"}}}).json())
    api.used_becomes(quota, hard | {f"requests.{GPU}": "3"})
