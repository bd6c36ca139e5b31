# Roles for people and for other controllers. See docs/permissions.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io, hnc.x-k8s.io, auth.alauda.io]
    resources: [hierarchicalresourcequotas, projectquotas]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-join") }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io]
    resources: [hierarchicalresourcequotas]
    verbs: [join]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-quota-admin") }}
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io, hnc.x-k8s.io, auth.alauda.io]
    resources: [hierarchicalresourcequotas, projectquotas]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection, join]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-hierarchy-controller") }}
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io, hnc.x-k8s.io, auth.alauda.io]
    resources: [hierarchicalresourcequotas, projectquotas]
    verbs: [update, join]
  # A move under a lead makes that lead admin there.
  - apiGroups: [quotatree.io]
    resources: [subtrees]
    verbs: [manage]
{{- with .Values.rbac.hierarchyControllers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "quotatree.clusterMetadata" (list $ "quotatree-hierarchy-controller") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quotatree-hierarchy-controller}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
