{{- if .Values.delegation.enabled }}
{{- $labels := concat (list "kubernetes.io/metadata.name" "quotatree.io/parent" .Values.projectLabel) .Values.delegation.allowedLabels }}
{{- $annotations := append .Values.delegation.allowedAnnotations "kubectl.kubernetes.io/last-applied-configuration" }}
{{- $excluded := append .Values.excludedNamespaces .Release.Namespace }}
# What delegated users may do to a namespace. The API server checks this while the service is down too.
{{ include "quotatree.policy" (list . "quotatree-delegated") }}
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
  matchConditions:
    # These are two conditions, because one expression may ask about two rights at most.
    - name: with-no-right-of-their-own
      expression: >-
        request.operation == 'CREATE'
        ? !authorizer.group('').resource('namespaces').name('any').check('create').allowed()
        : !authorizer.group('').resource('namespaces').check('patch').allowed()
    # Someone with every verb has that from a role that is not ours.
    - name: as-a-creator-or-lead
      expression: >-
        request.operation == 'CREATE'
        || authorizer.group('quotatree.io').resource('subtrees').namespace(object.metadata.name).check('manage').allowed()
        && !authorizer.group('quotatree.io').resource('subtrees').namespace(object.metadata.name).check('any').allowed()
  variables:
    {{- range $field, $allowed := dict "labels" $labels "annotations" $annotations }}
    - name: {{ $field }}
      expression: object.metadata.?{{ $field }}.orValue({})
    - name: old_{{ $field }}
      expression: "oldObject == null ? {} : oldObject.metadata.?{{ $field }}.orValue({})"
    # Our own marks may be removed, as kubectl replace does. They come back.
    - name: barred_{{ $field }}
      expression: >-
        (variables.{{ $field }}.filter(key, !(key in variables.old_{{ $field }})
            || variables.old_{{ $field }}[key] != variables.{{ $field }}[key])
          + variables.old_{{ $field }}.filter(key, !(key in variables.{{ $field }})
            && !(key in ['quotatree.io/governed', 'quotatree.io/has-children'])))
        .filter(key, !(key in {{ toJson $allowed }}))
    {{- end }}
    - name: parent
      expression: "'quotatree.io/parent' in variables.labels ? variables.labels['quotatree.io/parent'] : ''"
    - name: old_parent
      expression: "'quotatree.io/parent' in variables.old_labels ? variables.old_labels['quotatree.io/parent'] : ''"
  validations:
    - expression: variables.parent != '' || oldObject != null && variables.old_parent == ''
      message: you may have a namespace only under a parent; set the label quotatree.io/parent
      reason: Forbidden
    - expression: >-
        variables.parent == variables.old_parent || variables.parent == ''
        || authorizer.group('hierarchycontroller.configmanagement.gke.io').resource('hierarchicalresourcequotas').namespace(variables.parent).check('join').allowed()
      messageExpression: >-
        'taking the parent "' + variables.parent + '" needs "join" on hierarchicalresourcequotas in that namespace'
      reason: Forbidden
    {{- range $field, $value := dict "labels" "allowedLabels" "annotations" "allowedAnnotations" }}
    - expression: size(variables.barred_{{ $field }}) == 0
      messageExpression: >-
        'you may not change "' + variables.barred_{{ $field }}[0] + '" in the {{ $field }} of a namespace; it is not in delegation.{{ $value }}'
      reason: Forbidden
    {{- end }}
    - expression: >-
        {{- range list "ownerReferences" "finalizers" }}
        (oldObject == null ? !has(object.metadata.{{ . }}) : object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}) &&
        {{- end }}
        true
      message: you may not change the owners or finalizers of a namespace
      reason: Forbidden
    - expression: >-
        oldObject != null
        || !object.metadata.name.startsWith('kube-') && !(object.metadata.name in {{ toJson $excluded }})
      message: this name is reserved
      reason: Forbidden
---
# RBAC alone would also let the service bind any role whose rights it has itself.
{{ include "quotatree.policy" (list . "quotatree-bindings") }}
  {{- include "quotatree.byTheService" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [rolebindings]
  validations:
    - expression: >-
        object.metadata.name == 'quotatree-leads' && object.roleRef.kind == 'ClusterRole'
        && object.roleRef.name == 'quotatree-descendant-admin'
      message: quotatree may bind only quotatree-descendant-admin, as quotatree-leads
      reason: Forbidden
{{- end }}
