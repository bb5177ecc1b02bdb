{{/* The gateway's generated certificates. */}}
{{- if and (eq .Values.certificates.source "generated") (ne .Values.gateway.tls "none") }}
{{- $namespace := .Release.Namespace }}
{{- $caName := printf "%s-server-ca" (include "usher.name" .) }}
{{- $hosts := include "usher.gatewayHosts" . | fromJson }}
{{- $wanted := concat $hosts.names $hosts.addresses }}
{{- $server := lookup "v1" "Secret" $namespace "allocator-tls" }}
{{- $stored := lookup "v1" "Secret" $namespace $caName }}

{{- /* A certificate is ours to reissue only while it is the very one that we made. */}}
{{- $notes := dig "metadata" "annotations" dict $server }}
{{- $ours := and $stored (eq (get $notes "usher.dev/generated") (dig "data" "tls.crt" "" $server | b64dec | sha256sum)) }}
{{- /* Hosts are only ever added, so that an upgrade which forgets the value locks no client out. */}}
{{- $covered := get $notes "usher.dev/hosts" | splitList "," }}
{{- $outdated := ne (concat $covered $wanted | uniq | len) (len $covered) }}
{{- if and $server (not $ours) $outdated .Values.certificates.hosts }}
  {{- fail "certificates.hosts: the chart did not issue the certificate in the Secret allocator-tls, so it cannot add to it. Leave the value out, or delete that Secret and give clients the new CA" }}
{{- end }}

{{- if or (not $server) (and $ours $outdated) }}
  {{- $ca := "" }}
  {{- if $stored }}
    {{- $ca = buildCustomCert (get $stored.data "tls.crt") (get $stored.data "tls.key") }}
  {{- else }}
    {{- /* Kept, so that new hosts need no change at the clients. No gateway trusts it for clients. */}}
    {{- $ca = genCA "usher gateway CA" 3650 }}
    {{- include "usher.secret" (dict "root" . "name" $caName "data" (dict "tls.crt" $ca.Cert "tls.key" $ca.Key)) }}
  {{- end }}
  {{- $published := dig "data" "tls-ca.crt" "" (lookup "v1" "Secret" $namespace "allocator-tls-ca") | b64dec }}
  {{- if not (contains (trim $ca.Cert) $published) }}
    {{- include "usher.secret" (dict "root" . "name" "allocator-tls-ca" "replace" true "data" (dict "tls-ca.crt" $ca.Cert)) }}
  {{- end }}
  {{- $hosts = concat $wanted $covered | include "usher.sortHosts" | fromJson }}
  {{- $wanted = concat $hosts.names $hosts.addresses }}
  {{- $pair := genSignedCert "usher gateway" $hosts.addresses $hosts.names 3650 $ca }}
  {{- include "usher.secret" (dict "root" . "name" "allocator-tls" "replace" $server "annotations" (dict "usher.dev/hosts" (join "," $wanted) "usher.dev/generated" (sha256sum $pair.Cert)) "data" (dict "tls.crt" $pair.Cert "tls.key" $pair.Key "ca.crt" $ca.Cert)) }}
{{- end }}

{{- if and (eq .Values.gateway.tls "mutual") (not (lookup "v1" "Secret" $namespace "allocator-client-ca")) }}
  {{- /* This CA's key is thrown away, so it vouches for one client. */}}
  {{- $ca := genCA "usher client CA" 3650 }}
  {{- $pair := genSignedCert "matchmaker" nil nil 3650 $ca }}
  {{- include "usher.secret" (dict "root" . "name" "allocator-client-ca" "data" (dict "client-ca.crt" $ca.Cert)) }}
  {{- include "usher.secret" (dict "root" . "name" "allocator-client.default" "replace" true "data" (dict "tls.crt" $pair.Cert "tls.key" $pair.Key)) }}
{{- end }}
{{- end }}
