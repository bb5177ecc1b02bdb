{{/*
Gives a role's account some rules: everywhere, or in one namespace. Takes a dict: root, role, rules (YAML), and
optionally namespace, suffix and annotations.
*/}}
{{- define "usher.grant" -}}
{{- $account := printf "%s-%s" (include "usher.name" .root) .role }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $labels := set (include "usher.labels" .root | fromYaml) "app.kubernetes.io/component" .role }}
{{- $metadata := merge (dict "name" (print $account (.suffix | default "")) "labels" $labels) (pick . "namespace" "annotations") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .root.Release.Namespace }}}]
{{- end }}

{{/* The gateway and extensions, everywhere. A front door has no servers to write to. */}}
{{- define "usher.rules.allocating" -}}
- {apiGroups: [multicluster.agones.dev], resources: [gameserverallocationpolicies], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- if eq .Values.profile "front-door" }}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [list, watch]}
{{- else }}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}

{{/* The gateway and extensions, in game namespaces: the Leases in which they publish waiting demand. */}}
{{- define "usher.rules.demand" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, patch, delete]}
{{- end }}

{{/* The gateway and extensions, where policies live. */}}
{{- define "usher.rules.secrets" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
  {{- with .Values.policies.secretNames }}
  resourceNames: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* The extensions report when the CA in their own registration expires. */}}
{{- define "usher.rules.registration" -}}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1.allocation.agones.dev], verbs: [get]}
{{- end }}

{{- define "usher.rules.controllers" -}}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [agones.dev], resources: [gameservers], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [agones.dev], resources: [gameserversets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [agones.dev], resources: [fleets], verbs: [list, watch, patch]}
- {apiGroups: [agones.dev], resources: [fleets/status, gameserversets/status], verbs: [patch]}
- {apiGroups: [agones.dev], resources: [fleets/finalizers, gameserversets/finalizers, gameservers/finalizers], verbs: [update]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [list, watch]}
- {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers/status], verbs: [patch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
{{- end }}

{{/* The controllers, in game namespaces. Whoever may write a Pod may use any account and Secret beside it. */}}
{{- define "usher.rules.pods" -}}
- {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
{{- end }}

{{/* The controllers, in the release's namespace. RBAC cannot narrow a create by name. */}}
{{- define "usher.rules.leadership" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [agones-controller-lock], verbs: [get, update]}
{{- end }}
