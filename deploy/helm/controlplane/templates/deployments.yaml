{{- range $role := list "web" "worker" "watch" "beat" }}
{{- $container := dict "Values" $.Values "role" $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "controlplane.labels" $ | nindent 4 }}
spec:
  replicas: {{ get $.Values.replicas $role }}
  selector:
    matchLabels: {{- include "controlplane.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels: {{- include "controlplane.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
    spec:
      serviceAccountName: {{ $.Release.Name | quote }}
      automountServiceAccountToken: {{ $.Values.serviceAccount.mountToken }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: upgrade
          command: [controlplane, upgrade]
          {{- include "controlplane.container" $container | nindent 10 }}
      containers:
        - name: {{ $role }}
          {{- include "controlplane.container" $container | nindent 10 }}
          {{- if eq $role "web" }}
          command: [controlplane, web, "--bind=0.0.0.0:8000"]
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          {{- else }}
          command: [controlplane, {{ $role }}]
          readinessProbe: {exec: {command: [controlplane, healthcheck, {{ $role }}]}, periodSeconds: 30, timeoutSeconds: 20}
          livenessProbe:
            exec: {command: [controlplane, healthcheck, {{ $role }}, --liveness]}
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 40
          {{- end }}
      {{- $cache := dict "name" "source-cache" "emptyDir" (dict "sizeLimit" $.Values.cacheSize) }}
      volumes: {{ concat (list (dict "name" "tmp" "emptyDir" dict) $cache) $.Values.extraVolumes | toJson }}
{{- end }}
