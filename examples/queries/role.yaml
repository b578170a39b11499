# The service that manages the queries. The role is that of the release `weir` in the namespace `weir-system`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: query-service}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: query-service}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "weir:weir-system:weir:queries"}
subjects:
  - {kind: ServiceAccount, name: query-service}
