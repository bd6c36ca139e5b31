"""Imports kubernetes-asyncio's loaders and transport, without its generated classes.

Its packages import a class for every kind and API of Kubernetes. We use none, and they would take
a quarter of a replica's memory. So those packages are entered without running their `__init__`.
"""

# ruff: noqa: E402
import sys
from importlib.util import find_spec, module_from_spec

for _name in (
    "kubernetes_asyncio",
    "kubernetes_asyncio.client",
    "kubernetes_asyncio.client.models",
):
    _spec = find_spec(_name)
    assert _spec
    sys.modules.setdefault(_name, module_from_spec(_spec))

from kubernetes_asyncio.client.api_client import ApiClient
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

# The loaders import these two from the package.
vars(sys.modules["kubernetes_asyncio.client"]).update(
    ApiClient=ApiClient, Configuration=Configuration
)

from kubernetes_asyncio.config import ConfigException, incluster_config, kube_config

__all__ = [
    "ConfigException",
    "Configuration",
    "RESTClientObject",
    "incluster_config",
    "kube_config",
]
