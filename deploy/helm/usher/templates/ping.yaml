{{- if include "usher.hasPing" . }}
{{- $ping := .Values.ping }}
{{- $selector := dict "agones.dev/role" "ping" }}
{{- /* Kubernetes expands $(NAME) in arguments, unless the $ is doubled. */}}
{{- $args := list "ping" "--listen=:8080" (printf "--http-response=%s" (replace "$" "$$" $ping.response)) (printf "--udp-rate-limit=%d" (int $ping.udpRateLimit)) }}
{{- /* It has no notice period of its own, so the kubelet waits for it. */}}
{{- include "usher.workload" (dict "root" . "role" "ping" "args" $args "labels" $selector "ports" (dict "http" 8080 "udp" 8080 "admin" 8081) "preStopSeconds" (int .Values.shutdown.noticeSeconds) "graceSeconds" (include "usher.graceSeconds" .)) }}
{{- range $name, $protocol := dict "http" "TCP" "udp" "UDP" }}
{{- if (get $ping $name).create }}
{{- $service := deepCopy (get $ping $name) }}
{{- /* With Cluster, players arrive from a few nodes' addresses and share their limits, after a hop that adds latency. */}}
{{- if and (eq $service.type "LoadBalancer") (not $service.externalTrafficPolicy) }}
{{- $_ := set $service "externalTrafficPolicy" "Local" }}
{{- end }}
{{- include "usher.publicService" (dict "root" $ "values" $service "selector" $selector "name" $name "target" 8080 "protocol" $protocol) }}
{{- end }}
{{- end }}
{{- end }}
