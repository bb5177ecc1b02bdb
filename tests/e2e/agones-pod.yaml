# A server that waits for its game, and its Pod with the arguments, environment, user and probes that Agones 1.60
# gives the sidecar. No controller runs while these exist.
apiVersion: agones.dev/v1
kind: GameServer
metadata: {name: as-agones}
spec:
  container: game
  template: {spec: {containers: [{name: game, image: IMAGE}]}}
status: {state: Scheduled}
---
apiVersion: v1
kind: Pod
metadata: {name: as-agones}
spec:
  serviceAccountName: agones-sdk
  restartPolicy: Never
  initContainers:
    - name: agones-gameserver-sidecar
      image: IMAGE
      restartPolicy: Always
      args: [--grpc-port=9357, --http-port=9358]
      env:
        - {name: GAMESERVER_NAME, value: as-agones}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: FEATURE_GATES, value: "CountsAndLists=true&Example=false&PortRanges=true&ProcessorAllocator=false&SidecarContainers=true"}
        - {name: LOG_LEVEL, value: Info}
        - {name: REQUESTS_RATE_LIMIT, value: 500ms}
      securityContext: {allowPrivilegeEscalation: false, runAsNonRoot: true, runAsUser: 1000}
      livenessProbe: {httpGet: {path: /healthz, port: 8080}, initialDelaySeconds: 3, periodSeconds: 3}
  containers:
    - name: game
      image: IMAGE
      args: [example-game]
      livenessProbe: {httpGet: {path: /gshealthz, port: 8080}, initialDelaySeconds: 5, periodSeconds: 5}
      volumeMounts: [{name: empty, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  volumes: [{name: empty, emptyDir: {}}]
