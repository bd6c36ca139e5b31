{{- if .Values.delegation.enabled }}
{{- $labels := concat (list "kubernetes.io/metadata.name" "quotatree.io/parent" .Values.projectLabel) .Values.delegation.allowedLabels }}
{{- $annotations := append .Values.delegation.allowedAnnotations "kubectl.kubernetes.io/last-applied-configuration" }}
{{- $excluded := append .Values.excludedNamespaces .Release.Namespace }}
# What creators may create, and what may be done to a namespace below a lead. The API server checks
# this while the service is down too. It stays after an uninstall, as the Roles that leads made do.
{{ include "quotatree.policy" (list . "quotatree-delegated" "kept") }}
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  # These are several conditions, because one expression may ask about two rights at most.
  matchConditions:
    # A create has no name when it is authorised, and a creator's right allows only that. So asking
    # with a name tells creators from those who may create namespaces anyway.
    - name: with-no-right-over-all-namespaces
      expression: >-
        request.operation == 'CREATE'
        ? !authorizer.group('').resource('namespaces').name('any').check('create').allowed()
          && authorizer.group('').resource('namespaces').check('create').allowed()
        : !authorizer.group('').resource('namespaces').check('patch').allowed()
          && !authorizer.group('').resource('namespaces').check('update').allowed()
    # The role quotatree-descendant-admin is guarded wherever it is bound. Someone with every verb
    # has that from a role that is not ours.
    - name: in-a-delegated-namespace
      expression: >-
        request.operation == 'CREATE'
        || oldObject.metadata.?labels[?'quotatree.io/delegated'].hasValue()
        || authorizer.group('quotatree.io').resource('subtrees').namespace(object.metadata.name).check('manage').allowed()
        && !authorizer.group('quotatree.io').resource('subtrees').namespace(object.metadata.name).check('any').allowed()
  variables:
    {{- range $field, $allowed := dict "labels" $labels "annotations" $annotations }}
    - name: {{ $field }}
      expression: object.metadata.?{{ $field }}.orValue({})
    - name: old_{{ $field }}
      expression: "oldObject == null ? {} : oldObject.metadata.?{{ $field }}.orValue({})"
    # Our own marks may be removed, as kubectl replace does. They come back. The label `name` may be
    # added with the namespace's own name, as helm install --create-namespace does.
    - name: barred_{{ $field }}
      expression: >-
        (variables.{{ $field }}.filter(key, !(key in variables.old_{{ $field }})
            || variables.old_{{ $field }}[key] != variables.{{ $field }}[key])
          + variables.old_{{ $field }}.filter(key, !(key in variables.{{ $field }})
            && !(key in ['quotatree.io/governed', 'quotatree.io/has-children'])))
        .filter(key, !(key in {{ toJson $allowed }})
          {{- if and (eq $field "labels") (not (has "name" $.Values.delegation.inheritedLabels)) }}
          && !(key == 'name' && !(key in variables.old_labels) && variables.labels[key] == object.metadata.name)
          {{- end }}
          && !(oldObject == null && key + '=' + variables.{{ $field }}[key] in {{ toJson $allowed }}))
    {{- end }}
    - name: parent
      expression: "'quotatree.io/parent' in variables.labels ? variables.labels['quotatree.io/parent'] : ''"
    - name: old_parent
      expression: "'quotatree.io/parent' in variables.old_labels ? variables.old_labels['quotatree.io/parent'] : ''"
    # Helm 3's --create-namespace sends this, and goes on only after a 409, which no policy can give.
    # A right inside the namespace shows that it exists. The service makes sure, and gives the 409.
    - name: repeats_a_child
      expression: >-
        oldObject == null && variables.labels[?'name'].orValue('') == object.metadata.name
        && variables.labels.all(key, key in ['name', 'kubernetes.io/metadata.name'])
        && authorizer.group('quotatree.io').resource('subtrees').namespace(object.metadata.name).check('manage').allowed()
  validations:
    - expression: variables.parent != '' || oldObject != null && variables.old_parent == '' || variables.repeats_a_child
      message: you may have a namespace only under a parent; set the label quotatree.io/parent
      reason: Forbidden
    - expression: >-
        variables.parent == variables.old_parent || variables.parent == ''
        || authorizer.group('hierarchycontroller.configmanagement.gke.io').resource('hierarchicalresourcequotas').namespace(variables.parent).check('join').allowed()
      messageExpression: >-
        'taking the parent "' + variables.parent + '" needs "join" on hierarchicalresourcequotas in that namespace'
        + '; it does not exist, or you do not lead it'
      reason: Forbidden
    {{- range $field, $value := dict "labels" "allowedLabels" "annotations" "allowedAnnotations" }}
    - expression: oldObject != null || size(variables.barred_{{ $field }}) == 0
      messageExpression: >-
        'you may not give a namespace these {{ $field }}: '
        + variables.barred_{{ $field }}.map(key, key + '=' + variables.{{ $field }}[key]).join(', ')
        + '; if a mutating webhook adds them, a cluster admin must add them to the chart value'
        + ' delegation.{{ $value }}, as written here or, unless it is a guard rail, as a key alone for any value'
      message: you may give a namespace only the {{ $field }} that are in delegation.{{ $value }}
      reason: Forbidden
    - expression: oldObject == null || size(variables.barred_{{ $field }}) == 0
      messageExpression: >-
        'you may not change "' + variables.barred_{{ $field }}[0] + '" in the {{ $field }} of a delegated namespace; it is not in delegation.{{ $value }}, and if it is a guard rail, only a cluster admin can change it'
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
    # The service's watch may still show an earlier namespace of this name.
    - expression: >-
        !has(object.subjects) || namespaceObject.metadata.?labels[?'quotatree.io/delegated'].hasValue()
      message: quotatree may bind leads only where their guard rails are in place
      reason: Forbidden
---
{{ include "quotatree.policy" (list . "quotatree-creators") }}
  {{- include "quotatree.byTheService" . | nindent 2 }}
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [clusterroles]
  validations:
    - expression: >-
        object.rules.all(rule, rule.resources == ['namespaces'] && rule.verbs == ['create'])
        && object.metadata.labels.all(key,
          key in ['app.kubernetes.io/managed-by', 'quotatree.io/aggregate-to-creator'])
      message: quotatree may give creators only the right to create namespaces
      reason: Forbidden
{{- end }}
