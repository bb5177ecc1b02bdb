{{/*
A generated Secret. It is a hook, so that no release owns it: an upgrade, rollback or uninstall leaves it as it
is, with whatever a rotation or `usher join` has written. Takes a dict: root, name, data; and optionally
annotations, and replace to overwrite one that exists.
*/}}
{{- define "usher.secret" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels:
    app.kubernetes.io/name: usher
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: {{ empty .replace | ternary "hook-failed" "before-hook-creation" }}
    {{- with .annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
type: {{ hasKey .data "tls.key" | ternary "kubernetes.io/tls" "Opaque" }}
data:
  {{- range $key, $text := .data }}
  {{ $key }}: {{ b64enc $text }}
  {{- end }}
{{- end }}

{{/* The names and addresses in the gateway's certificate, as JSON. */}}
{{- define "usher.gatewayHosts" -}}
{{- $service := .Values.gateway.service }}
{{- $qualified := printf "%s.%s" $service.name .Release.Namespace }}
{{- $names := list $service.name $qualified (printf "%s.svc" $qualified) (printf "%s.svc.cluster.local" $qualified) }}
{{- concat $names .Values.certificates.hosts (list $service.loadBalancerIP) | include "usher.sortHosts" }}
{{- end }}

{{/* Sorts a list of hosts into names and addresses, as JSON. */}}
{{- define "usher.sortHosts" -}}
{{- $names := list }}
{{- $addresses := list }}
{{- range compact . }}
  {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names (lower .) }}{{ end }}
{{- end }}
{{- dict "names" (uniq $names | sortAlpha) "addresses" (uniq $addresses | sortAlpha) | toJson }}
{{- end }}
