# The leader keeps the waiting list here, for its successor.
apiVersion: v1
kind: ConfigMap
metadata:
  name: quotatree-waiting
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "quotatree.labels" . | nindent 4 }}
---
# The service wakes a workload through its /status. That right could change more than it needs to.
{{ include "quotatree.policy" (list . "quotatree-wake") }}
  {{- include "quotatree.byTheService" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [apps, batch]
        apiVersions: ["*"]
        resources: [deployments/status, replicasets/status, statefulsets/status, daemonsets/status, jobs/status]
  variables:
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        object.?status == oldObject.?status
        {{- range list "labels" "finalizers" "ownerReferences" "generateName" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
        && variables.old.all(key, key in variables.new)
        && variables.new.all(key, key == 'quotatree.io/woken-at'
          || key in variables.old && variables.old[key] == variables.new[key])
      message: quotatree may change only the annotation quotatree.io/woken-at of a workload
      reason: Forbidden
