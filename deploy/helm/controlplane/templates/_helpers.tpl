{{- define "controlplane.labels" -}}
app.kubernetes.io/name: controlplane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "controlplane.container" -}}
image: {{ required "Set image to the one that you built from the Dockerfile." .Values.image | quote }}
envFrom:
  - secretRef:
      name: {{ required "Set existingSecret to the Secret with the keys and URLs." .Values.existingSecret | quote }}
env:
  {{- $defaults := dict "CONTROLPLANE_URL" (required "Set url to the address that people use." .Values.url) "FORWARDED_ALLOW_IPS" "*" }}
  {{- range $name, $value := mergeOverwrite $defaults .Values.settings }}
  - {name: {{ $name | quote }}, value: {{ $value | quote }}}
  {{- end }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- /* A request above the limit would be refused. */}}
{{- $memory := dig "limits" "memory" "" $resources | empty | ternary (get (.Values.memory | default dict) .role) "" }}
resources: {{ merge $resources (dict "requests" (dict "memory" ($memory | default "256Mi"))) | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- /* Exec plugins keep their caches in the home folder. */}}
{{- $home := dict "name" "tmp" "mountPath" "/home/controlplane" "subPath" "home" }}
{{- $cache := dict "name" "source-cache" "mountPath" "/var/cache/controlplane" }}
volumeMounts: {{ concat (list (dict "name" "tmp" "mountPath" "/tmp") $home $cache) .Values.extraVolumeMounts | toJson }}
{{- end }}
