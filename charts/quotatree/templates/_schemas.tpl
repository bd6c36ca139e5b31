{{/* The parts that both CRDs share. */}}

{{- define "quotatree.quantities" -}}
description: {{ . | quote }}
type: object
additionalProperties:
  # Not int-or-string, which refuses `cpu: 1.5`. The webhook checks the values.
  x-kubernetes-preserve-unknown-fields: true
  nullable: true
{{- end }}

{{/* It ends in its properties, to add to. */}}
{{- define "quotatree.spec" -}}
description: Any ResourceQuota's spec works here.
type: object
properties:
  hard:
    {{- include "quotatree.quantities" "The limit for each key." | nindent 4 }}
  scopes:
    description: Only objects that match every scope count.
    type: array
    items: {type: string}
  scopeSelector:
    description: Only objects that match every expression count.
    type: object
    x-kubernetes-map-type: atomic
    properties:
      matchExpressions:
        type: array
        items:
          type: object
          required: [scopeName, operator]
          properties:
            scopeName: {type: string}
            operator: {type: string}
            values:
              type: array
              items: {type: string}
{{- end }}

{{- define "quotatree.amounts" -}}
description: {{ . | quote }}
type: object
additionalProperties: {x-kubernetes-int-or-string: true}
{{- end }}

{{- define "quotatree.shares" -}}
description: {{ . | quote }}
type: array
items:
  type: object
  properties:
    namespace: {type: string}
    used:
      {{- include "quotatree.amounts" "This namespace's own part." | nindent 6 }}
{{- end }}

{{- define "quotatree.status" -}}
hard:
  {{- include "quotatree.amounts" "The limits in force, with any raises." | nindent 2 }}
state:
  description: Enforcing, WarnOnly, Off or OverLimit, for kubectl get.
  type: string
summary:
  description: The fullest keys, for kubectl get.
  type: string
waiting:
  description: How many workloads this quota keeps waiting, or would if it were enforced.
  type: integer
namespaceCount:
  description: How many namespaces the quota covers.
  type: integer
excludedNamespaces:
  description: Namespaces that are labelled as members, but that quotatree leaves alone.
  type: array
  items: {type: string}
observedGeneration: {type: integer, format: int64}
conditions:
  type: array
  x-kubernetes-list-type: map
  x-kubernetes-list-map-keys: [type]
  items:
    type: object
    required: [type, status]
    properties:
      type: {type: string}
      status: {type: string}
      reason: {type: string}
      message: {type: string}
      observedGeneration: {type: integer, format: int64}
      lastTransitionTime: {type: string, format: date-time}
{{- end }}
