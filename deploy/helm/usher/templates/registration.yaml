{{/*
What tells the API server about the extensions. Their generated certificate is made here too, because each
call of genCA gives another CA.
*/}}
{{- if eq .Values.profile "full" }}
{{- $name := printf "%s-extensions" (include "usher.name" .) }}
{{- $secret := printf "%s-tls" $name }}
{{- $source := .Values.certificates.source }}
{{- $annotations := dict }}
{{- $ca := "" }}

{{- if eq $source "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $secret) }}
{{- else }}
  {{- $found := lookup "v1" "Secret" .Release.Namespace $secret }}
  {{- $ca = .Values.certificates.extensionsCA | b64enc | default (dig "data" "ca.crt" "" $found) }}
  {{- if and (eq $source "generated") (not $found) }}
    {{- $authority := genCA "usher extensions CA" 3650 }}
    {{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
    {{- $pair := genSignedCert $name nil (list $host) 3650 $authority }}
    {{- $ca = b64enc $authority.Cert }}
    {{- include "usher.secret" (dict "root" . "name" $secret "data" (dict "tls.crt" $pair.Cert "tls.key" $pair.Key "ca.crt" $authority.Cert)) }}
  {{- end }}
  {{- if and (not $ca) .Values.extensions.register }}
    {{- fail (printf "certificates.extensionsCA: set it, or give the Secret %s a ca.crt" $secret) }}
  {{- end }}
{{- end }}

{{- if .Values.extensions.register }}
{{- range $kind, $hook := dict "Mutating" (list "mutation" "/mutate" (list "fleets")) "Validating" (list "validation" "/validate" (list "fleets" "gameserversets")) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: agones-{{ first $hook }}-webhook
  labels:
    {{- include "usher.sharedLabels" $ | nindent 4 }}
  annotations: {{ toJson $annotations }}
webhooks:
  - name: {{ first $hook }}s.agones.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, port: 443, path: {{ index $hook 1 }}}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: [gameservers], operations: [CREATE]}
      - {apiGroups: [agones.dev], apiVersions: [v1], resources: {{ last $hook | toJson }}, operations: [CREATE, UPDATE]}
      - {apiGroups: [autoscaling.agones.dev], apiVersions: [v1], resources: [fleetautoscalers], operations: [CREATE, UPDATE]}
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.allocation.agones.dev
  labels:
    {{- include "usher.sharedLabels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
spec:
  group: allocation.agones.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, port: 443}
  {{- with $ca }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
{{- end }}
