{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "quotatree.clusterMetadata" (list . "quotatree") }}
description: quotatree's own pods. Governed requests fail while none of them runs.
value: 1000000000
---
# Any pod may name any class, and a tenant's pod in this one could preempt every other tenant's.
# The API server checks this policy by itself, so it holds while the service is down.
{{ include "quotatree.policy" (list . "quotatree-priority") }}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [{{ .Release.Namespace | quote }}]
    resourceRules:
      # A pod's class cannot change once it exists.
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  # The test is a match condition because every pod pays for it: the API server converts a pod once
  # for that, and three times for a validation.
  matchConditions:
    - name: names-our-class
      expression: object.spec.?priorityClassName.orValue('') == 'quotatree'
  validations:
    - expression: "false"
      message: the PriorityClass "quotatree" is only for quotatree's own pods
      reason: Forbidden
{{- end }}
