{{- if .Values.delegation.enabled }}
{{- if ne .Values.failurePolicy "Fail" }}
{{- fail "delegation needs failurePolicy Fail: a move that is not reviewed could hand a namespace to a lead" }}
{{- end }}
{{- range $field := list "Labels" "Annotations" }}
{{- $inherited := index $.Values.delegation (print "inherited" $field) | default list }}
{{- range index $.Values.delegation (print "allowed" $field) }}
{{- if and (hasPrefix "pod-security.kubernetes.io/" .) (not (contains "=" .)) }}
{{- fail "delegation.allowedLabels may not contain a Pod Security label, unless as KEY=VALUE" }}
{{- else if has . $inherited }}
{{- fail (printf "%s is in delegation.allowed%s, so a lead could undo what is inherited; take it out of that list or of delegation.inherited%s" . $field $field) }}
{{- end }}
{{- end }}
{{- range $inherited }}
{{- if or (hasPrefix "quotatree.io/" .) (has . (list $.Values.projectLabel "kubernetes.io/metadata.name" "accurate.cybozu.com/parent")) (contains "hnc.x-k8s.io/" .) }}
{{- fail (printf "delegation.inherited%s may not contain %s, which says what or where a namespace is" $field .) }}
{{- end }}
{{- end }}
{{- end }}
# What lets a lead run a subtree. See docs/delegation.md. The verbs on `subtrees` only mark the roles.
{{- range $role, $includes := dict
  "quotatree-lead" (list "rbac.authorization.k8s.io/aggregate-to-view" "quotatree.io/aggregate-to-lead")
  "quotatree-descendant-admin" (list "rbac.authorization.k8s.io/aggregate-to-admin" "quotatree.io/aggregate-to-descendant-admin") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list $ $role) }}
aggregationRule:
  clusterRoleSelectors:
    {{- range $includes }}
    - matchLabels: { {{- . | quote }}: "true"}
    {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-aggregate-to-lead") }}
    quotatree.io/aggregate-to-lead: "true"
    quotatree.io/aggregate-to-descendant-admin: "true"
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io]
    resources: [hierarchicalresourcequotas]
    verbs: [join]
  # The built-in admin lacks this, so RBAC does not let an admin bind the role.
  - apiGroups: [quotatree.io]
    resources: [subtrees]
    verbs: [lead]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list . "quotatree-aggregate-to-descendant-admin") }}
    quotatree.io/aggregate-to-descendant-admin: "true"
rules:
  - apiGroups: [hierarchycontroller.configmanagement.gke.io, hnc.x-k8s.io]
    resources: [hierarchicalresourcequotas]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [update, patch, delete]
  - apiGroups: [quotatree.io]
    resources: [subtrees]
    verbs: [manage]
{{- with .Values.delegation.creators }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list $ "quotatree-creator") }}
# It lets nobody create until the service has seen the policy quotatree-delegated and its own webhook in force.
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {quotatree.io/aggregate-to-creator: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "quotatree.clusterMetadata" (list $ "quotatree-creator") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quotatree-creator}
subjects:
  {{- toYaml . | nindent 2 }}
{{- if $.Values.delegation.readNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "quotatree.clusterMetadata" (list $ "quotatree-read-namespaces") }}
    quotatree.io/aggregate-to-creator: "true"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
{{- end }}
{{- end }}
{{- end }}
