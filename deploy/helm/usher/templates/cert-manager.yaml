{{- if eq .Values.certificates.source "cert-manager" }}
{{- $name := include "usher.name" . }}
{{- $server := dict "name" (printf "%s-server-issuer" $name) }}
{{- $authorities := list "server-issuer" }}
{{- $leaves := dict }}

{{- if ne .Values.gateway.tls "none" }}
  {{- $hosts := include "usher.gatewayHosts" . | fromJson }}
  {{- $_ := set $leaves "allocator-tls" (dict "dnsNames" $hosts.names "ipAddresses" $hosts.addresses "usages" (list "digital signature" "server auth") "issuerRef" (.Values.certificates.issuerRef | default $server)) }}
{{- end }}
{{- if eq .Values.gateway.tls "mutual" }}
  {{- $authorities = append $authorities "client-ca" }}
  {{- $_ := set $leaves "allocator-client.default" (dict "commonName" "matchmaker" "usages" (list "digital signature" "client auth") "issuerRef" (dict "name" (printf "%s-client-ca" $name))) }}
{{- end }}
{{- if eq .Values.profile "full" }}
  {{- $_ := set $leaves (printf "%s-extensions-tls" $name) (dict "dnsNames" (list (printf "%s-extensions.%s.svc" $name .Release.Namespace)) "usages" (list "digital signature" "server auth") "issuerRef" $server) }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "usher.metadata" (list . "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- range $authorities }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "usher.metadata" (list $ .) | nindent 2 }}
spec:
  isCA: true
  commonName: usher {{ . }}
  secretName: {{ $name }}-{{ . }}
  duration: 87600h
  # A renewed CA keeps its key, so that what it signed stays valid.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "usher.metadata" (list $ .) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-{{ . }}}
{{- end }}
{{- range $secret, $spec := $leaves }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $secret }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "usher.labels" $ | nindent 4 }}
spec:
  secretName: {{ $secret }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
