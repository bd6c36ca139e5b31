# Both are empty here and filled in by the service. So every render is the same, and helm uninstall
# removes them. Deleting the webhook configuration switches enforcement off.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "quotatree.clusterMetadata" (list . "quotatree") }}
  annotations:
    # Without this, AKS keeps rewriting our selectors, and exempts namespaces by a label.
    admissions.enforcer/disabled: "true"
---
apiVersion: v1
kind: Secret
{{ include "quotatree.metadata" . }}
type: Opaque
---
apiVersion: v1
kind: Service
{{ include "quotatree.metadata" . }}
spec:
  selector:
    {{- include "quotatree.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 9090, targetPort: metrics}
