# All that `tfmatrix run --engine kubernetes` needs. For another namespace than `tfmatrix`:
#   sed -E 's/(namespace[-: ]+)tfmatrix/\1ml/' kubernetes-rbac.yaml | kubectl apply -f -
apiVersion: v1
kind: ServiceAccount
metadata: {name: tfmatrix, namespace: tfmatrix}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tfmatrix, namespace: tfmatrix}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods, events] # events say why a pod was refused, or cannot pull its image
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log] # the probes' results
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tfmatrix, namespace: tfmatrix}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tfmatrix}
subjects:
  - {kind: ServiceAccount, name: tfmatrix, namespace: tfmatrix}
---
# The rest finds the GPU products. With --gpu-product it can be left out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tfmatrix-nodes}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tfmatrix-nodes-for-namespace-tfmatrix}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tfmatrix-nodes}
subjects:
  - {kind: ServiceAccount, name: tfmatrix, namespace: tfmatrix}
