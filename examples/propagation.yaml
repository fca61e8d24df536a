apiVersion: configs.internal.knative.dev/v1alpha1
kind: ConfigMapPropagation
metadata:
  name: shared
  namespace: default
spec:
  originalNamespace: knative-eventing
  selector:
    matchLabels: {knative.dev/config-category: eventing}
