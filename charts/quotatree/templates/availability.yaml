{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "quotatree.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "quotatree.selector" . | nindent 6 }}
{{- end }}
{{- if .Values.flowSchema.enabled }}
{{- range $name, $flow := dict
  "quotatree-lease" (list "leader-election" 150 "coordination.k8s.io" "leases")
  "quotatree" (list "workload-high" 950 "*" "*") }}
---
# By default our ServiceAccount would share the workload-low level with every tenant.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "quotatree.clusterMetadata" (list $ $name) }}
spec:
  priorityLevelConfiguration:
    name: {{ index $flow 0 }}
  matchingPrecedence: {{ index $flow 1 }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: quotatree, namespace: {{ $.Release.Namespace | quote }}}
      resourceRules:
        - verbs: ["*"]
          apiGroups: [{{ index $flow 2 | quote }}]
          resources: [{{ index $flow 3 | quote }}]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
{{- end }}
