# For the sandbox only: stand-ins for what metal-stack and Knative install in a real cluster.
# firewall.yaml, injection.yaml and propagation.yaml need them.
apiVersion: controlplane.internal/v1
kind: ClusterBundle
metadata:
  name: sandbox-definitions
spec:
  objects:
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: firewallsets.firewall.metal-stack.io}
      spec:
        group: firewall.metal-stack.io
        scope: Namespaced
        names: {kind: FirewallSet, plural: firewallsets}
        versions:
          - name: v2
            served: true
            storage: true
            subresources: {status: {}}
            schema:
              openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: brokers.eventing.knative.dev}
      spec:
        group: eventing.knative.dev
        scope: Namespaced
        names: {kind: Broker, plural: brokers}
        versions:
          - name: v1
            served: true
            storage: true
            schema:
              openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - apiVersion: v1
      kind: Namespace
      metadata: {name: knative-eventing}
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: config-logging
        namespace: knative-eventing
        labels:
          knative.dev/config-propagation: original
          knative.dev/config-category: eventing
      data: {level: info}
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: tenant-a
        labels: {knative-eventing-injection: enabled, tenant: "true"}
