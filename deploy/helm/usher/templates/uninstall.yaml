{{/* Only the controllers can release a GameServer's finalizer, so the CRDs go before the release does. */}}
{{- if .Values.uninstall.deleteGameServers }}
{{- $id := list . "purge" }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "usher.metadata" $id | nindent 2 }}
  annotations: {{ toJson $hook }}
{{- include "usher.grant" (dict "root" . "role" "purge" "annotations" $hook "rules" (include "usher.rules.purge" .)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "usher.metadata" $id | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: {{ include "usher.name" . }}-purge
      restartPolicy: Never
      {{- include "usher.pod" (list . "controllers") | nindent 6 }}
      containers:
        - name: usher
          {{- include "usher.container" . | nindent 10 }}
          args: [purge, --end-every-match]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
{{- end }}

{{- define "usher.rules.purge" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, delete]
  resourceNames:
    - gameservers.agones.dev
    - gameserversets.agones.dev
    - fleets.agones.dev
    - fleetautoscalers.autoscaling.agones.dev
    - gameserverallocationpolicies.multicluster.agones.dev
{{- end }}
