"""Runs the real engine, as two replicas, against a model of etcd and admission in virtual time.

`make simulate` tries fresh seeds. What the model assumes of Kubernetes is tested on a real API
server in tests/faults. It has no labels to select by and no mirror: every request is reviewed.
"""
