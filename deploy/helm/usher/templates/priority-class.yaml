{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "usher.priorityClass" . | quote }}
  labels:
    {{- include "usher.labels" . | nindent 4 }}
value: 1000000
description: Puts usher's own Pods ahead of others in the scheduler's queue.
# The Pod that would make room may be a match in play.
preemptionPolicy: Never
{{- end }}
