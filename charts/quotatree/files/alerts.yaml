groups:
  - name: quotatree
    rules:
      - alert: QuotatreeQuotaNearlyFull
        expr: |
          max by (namespace, name, resource) (quotatree_hierarchical_quota{type="used"})
            / (max by (namespace, name, resource) (quotatree_hierarchical_quota{type="hard"}) > 0)
            > 0.9 <= 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "HRQ {{ $labels.namespace }}/{{ $labels.name }} has used {{ $value | humanizePercentage }} of {{ $labels.resource }}."
      - alert: QuotatreeProjectNearlyFull
        expr: |
          max by (project, name, resource) (quotatree_project_quota{type="allocated"})
            / (max by (project, name, resource) (quotatree_project_quota{type="hard"}) > 0)
            > 0.9 <= 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Project {{ $labels.project }} has handed out {{ $value | humanizePercentage }} of {{ $labels.resource }}."
      - alert: QuotatreeQuotaExceeded
        expr: max by (kind, namespace, name, resource) (quotatree_quota_exceeded) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} is over its limit for {{ $labels.resource }}."
      - alert: QuotatreeGuaranteeShort
        expr: max by (namespace, name, resource) (quotatree_hierarchical_quota{type="short"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The guarantee of {{ $labels.resource }} in HRQ {{ $labels.namespace }}/{{ $labels.name }} is {{ $value | humanize }} short. Its condition GuaranteesFit says why."
      - alert: QuotatreeRaiseEnding
        expr: |
          max by (namespace, name, resource) (quotatree_hierarchical_quota{type="used"})
            > (max by (namespace, name, resource) (quotatree_hierarchical_quota{type="tomorrow"})
              < max by (namespace, name, resource) (quotatree_hierarchical_quota{type="hard"}))
        labels: {severity: warning}
        annotations:
          summary: "A raise of {{ $labels.resource }} in HRQ {{ $labels.namespace }}/{{ $labels.name }} ends within a day, and use is above what will remain."
      - alert: QuotatreeWorkloadWaiting
        expr: |
          time() - min by (namespace, workload) (
            quotatree_workload_waiting_since_timestamp_seconds{outcome!="warned"}
          ) > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.namespace }} has waited {{ $value | humanizeDuration }} for room."
      - alert: QuotatreeOrphanedNamespace
        expr: max by (namespace, parent) (quotatree_orphaned_namespace) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The parent {{ $labels.parent }} of {{ $labels.namespace }} does not exist, so no quota above applies."
      - alert: QuotatreeUnboundedMember
        expr: max by (project, name) (quotatree_project_unbounded_namespaces) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} namespaces in project {{ $labels.project }} have no ResourceQuota for a capped key."
      - alert: QuotatreeNoLeader
        expr: absent(quotatree_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No quotatree replica is deciding, so governed requests fail.
      - alert: QuotatreeQuotasNotScraped
        expr: absent(quotatree_quotas) and on () quotatree_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus does not get quotatree's private series, so no alert about a quota can fire.
      - alert: QuotatreeSwitchedOff
        expr: min(quotatree_webhook_configuration_present) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The webhook configuration was deleted, so no quota is enforced. helm upgrade restores it.
      - alert: QuotatreeCacheStale
        expr: max by (kind) (quotatree_cache_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A replica has heard nothing of {{ $labels.kind }} for {{ $value | humanizeDuration }}."
      - alert: QuotatreeCertificateExpiring
        expr: min(quotatree_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The webhook's certificate expires in {{ $value | humanizeDuration }}."
      - alert: QuotatreeEntriesUndone
        expr: sum(increase(quotatree_webhook_repairs_total[10m])) > 8
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing quotatree's webhook configuration, so some requests may not be reviewed.
      - alert: QuotatreeInternalError
        expr: sum(increase(quotatree_internal_errors_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: quotatree met an error in its own code, and counted its totals again. Its log has the traceback.
