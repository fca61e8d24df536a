# Knative's set, in each namespace labelled knative-eventing-injection: enabled.
apiVersion: controlplane.internal/v1
kind: NamespaceInjection
metadata:
  name: knative
spec: {}
---
# Your own set, in each namespace labelled tenant: "true".
apiVersion: controlplane.internal/v1
kind: NamespaceInjection
metadata:
  name: tenants
spec:
  namespaceSelector:
    matchLabels: {tenant: "true"}
  onDeselect: Delete
  copy:
    - {kind: ConfigMap, name: config-logging}
  objects:
    - apiVersion: v1
      kind: LimitRange
      metadata: {name: defaults}
      spec:
        limits:
          - {type: Container, defaultRequest: {cpu: 100m, memory: 128Mi}}
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: team}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
      subjects:
        - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "team-${namespace}"}
