"""Quotas for trees of namespaces and for projects, enforced by an admission webhook."""
