{{- if .Values.metrics.serviceMonitor.enabled }}
{{- range include "usher.roles" . | splitList " " }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "usher.name" $ }}-{{ . }}-metrics
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "usher.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ . }}
    usher.dev/metrics-job: usher-{{ . }}
spec:
  clusterIP: None
  # A Pod that is draining or stuck is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    {{- include "usher.selector" (list $ .) | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: admin}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "usher.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "usher.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: usher.dev/metrics-job
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions: [{key: usher.dev/metrics-job, operator: Exists}]
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      # A Fleet's metrics carry the Fleet's namespace, which the Pod's must not replace.
      honorLabels: true
{{- end }}
