# Puts cudafix into the first container of each workload with the label cudafix=enabled.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# A merge patch finds a container only by name, so the first goes by ours while it is patched.
patches:
  - target: &workloads
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: cudafix=enabled
    patch: |-
      - {op: move, from: /spec/template/spec/containers/0/name, path: /cudafixContainerName}
      - {op: add, path: /spec/template/spec/containers/0/name, value: cudafix-target}
  - target: *workloads
    path: pod.yaml
  - target: *workloads
    patch: |-
      - {op: move, from: /cudafixContainerName, path: /spec/template/spec/containers/0/name}
