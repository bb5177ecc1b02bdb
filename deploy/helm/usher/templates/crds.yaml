{{/* files/crds.yaml is the output of `usher crds`. They are templates, so that an upgrade updates them. */}}
{{- if include "usher.hasCrds" . }}
{{- range .Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "labels" (include "usher.sharedLabels" $ | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- if $.Values.crds.preserveUnknownPodFields }}
  {{- range $crd.spec.versions }}{{ include "usher.preserveUnknownPodFields" (list .schema.openAPIV3Schema false) }}{{ end }}
{{- end }}
---
# {{ $crd.metadata.name }}
{{ toJson $crd }}
{{- end }}
{{- end }}

{{/* Marks every object inside a Pod template, as `usher crds` can. Takes (list schema insidePod). */}}
{{- define "usher.preserveUnknownPodFields" -}}
{{- $schema := first . }}
{{- $inside := or (last .) (hasKey (dig "properties" "spec" "properties" dict $schema) "containers") }}
{{- if and $inside (hasKey $schema "properties") }}
  {{- $_ := set $schema "x-kubernetes-preserve-unknown-fields" true }}
{{- end }}
{{- range concat (values ($schema.properties | default dict)) (values (pick $schema "items" "additionalProperties")) }}
  {{- if kindIs "map" . }}{{ include "usher.preserveUnknownPodFields" (list . $inside) }}{{ end }}
{{- end }}
{{- end }}
