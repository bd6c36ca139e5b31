{{/* Objects have fixed names: the CRDs and the webhook allow one release in a cluster. */}}

{{- define "quotatree.selector" -}}
app.kubernetes.io/name: quotatree
{{- end }}

{{- define "quotatree.labels" -}}
{{ include "quotatree.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a cluster-scoped object. Takes the root context and a name. */}}
{{- define "quotatree.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "quotatree.labels" (first .) | nindent 4 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. It ends in the labels, to add to. */}}
{{- define "quotatree.metadata" -}}
metadata:
  name: quotatree
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "quotatree.labels" . | nindent 4 }}
{{- end }}

{{- define "quotatree.subject" -}}
- kind: ServiceAccount
  name: quotatree
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
