apiVersion: v2
name: quotatree
description: Quotas for trees of namespaces and for projects
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.30.0-0"
