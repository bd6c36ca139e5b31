"""Short ways to write the objects that tests create."""

import itertools

from quotatree.core import names

HNC_INCLUDED = "hnc.x-k8s.io/included-namespace"

_serial = itertools.count()


def manifest(api_version, kind, name=None, metadata=None, **fields):
    metadata = {"name": name or f"{kind.lower()}-{next(_serial)}", **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, parent=None, project=None, labels=None, annotations=None):
    ours = {names.PARENT: parent, names.DEFAULT_PROJECT_LABEL: project}
    labels = {key: value for key, value in ours.items() if value} | (labels or {})
    return manifest("v1", "Namespace", name, {"labels": labels, "annotations": annotations or {}})


def _quota(api_version, kind, hard, name, warn, spec):
    metadata = {"annotations": {names.ENFORCEMENT: "warn"}} if warn else {}
    return manifest(api_version, kind, name, metadata, spec={"hard": hard, **spec})


def hrq(hard, name="limits", warn=False, kind=names.HRQS, **spec):
    return _quota(names.API_VERSIONS[kind], "HierarchicalResourceQuota", hard, name, warn, spec)


def project_quota(name, hard, warn=False, **spec):
    return _quota(names.API_VERSIONS[names.PROJECT_QUOTAS], "ProjectQuota", hard, name, warn, spec)


def resource_quota(hard, name=None, **spec):
    return _quota("v1", "ResourceQuota", hard, name, False, spec)


def selector(scope, operator, *values):
    return {
        "matchExpressions": [{"scopeName": scope, "operator": operator, "values": list(values)}]
    }


def config_map(name=None):
    return manifest("v1", "ConfigMap", name)


def secret(name=None):
    return manifest("v1", "Secret", name)


def container(name="app", requests=None, limits=None, **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "app", "resources": resources, **fields}


def pod(name=None, requests=None, limits=None, **spec):
    return manifest(
        "v1", "Pod", name, spec={"containers": [container("app", requests, limits)], **spec}
    )


def service(type="ClusterIP", ports=1, name=None, **spec):
    listed = [{"name": f"p{index}", "port": 80 + index} for index in range(ports)]
    return manifest("v1", "Service", name, spec={"type": type, "ports": listed, **spec})


def claim(storage, name=None, **spec):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": storage}},
        **spec,
    }
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def workload(kind="Deployment", replicas=1, requests=None, name="web", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(requests=requests)["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        return manifest(
            "batch/v1", kind, name, spec={"parallelism": replicas, "template": template, **spec}
        )
    if kind == "CronJob":
        job = {"spec": workload("Job", replicas, requests, name)["spec"]}
        schedule = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid"}
        return manifest("batch/v1", kind, name, spec={**schedule, "jobTemplate": job, **spec})
    spec = {
        **({"replicas": replicas} if replicas is not None and kind != "DaemonSet" else {}),
        "selector": {"matchLabels": {"app": name}},
        "template": template,
        **spec,
    }
    return manifest("apps/v1", kind, name, spec=spec)


def with_pod(workload, **fields):
    """Add fields to the spec of a workload's pods."""
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    spec["template"]["spec"] |= fields
    return workload


def ephemeral(storage):
    return [
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim(storage)["spec"]}}}
    ]


def autoscaler(least, most, name="web"):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def inside(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def limit_range(**defaults):
    return manifest(
        "v1", "LimitRange", "defaults", spec={"limits": [{"type": "Container", **defaults}]}
    )


def crd(group, kind, version="v1", schema=None, **version_fields):
    plural = f"{kind.lower()}s"
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    spec = {
        "group": group,
        "scope": "Cluster" if kind == "ProjectQuota" else "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [served | version_fields],
    }
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec
    )


def old_quota_crd(kind):
    """A CRD in the older controllers' shape: only `hard` and `used`, and no status subresource."""
    group, version = names.API_VERSIONS[kind].split("/")
    amounts = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True}}
    spec = {"type": "object", "properties": {"hard": amounts}}
    status = {"type": "object", "properties": {"hard": amounts, "used": amounts}}
    schema = {"type": "object", "properties": {"spec": spec, "status": status}}
    name = "ProjectQuota" if kind == names.PROJECT_QUOTAS else "HierarchicalResourceQuota"
    return crd(group, name, version, schema)


WEBHOOKS = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", names.APP)
OUR_SECRET = manifest("v1", "Secret", names.APP, {"namespace": "quotatree-system"})
LEASE = manifest("coordination.k8s.io/v1", "Lease", names.APP, {"namespace": "quotatree-system"})
