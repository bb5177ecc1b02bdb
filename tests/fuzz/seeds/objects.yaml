apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata: {name: auto}
spec:
  fleetName: arena
  policy:
    type: Chain
    chain:
      - id: evening
        type: Schedule
        schedule:
          activePeriod: {startCron: 0 18 * * *, duration: 4h, timezone: UTC}
          policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 5, maxReplicas: 50}}
      - {id: rooms, type: Counter, counter: {key: rooms, bufferSize: 5, maxCapacity: 100}}
      - {id: ask, type: Webhook, webhook: {service: {name: scaler, path: scale}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: arena
  namespace: default
  resourceVersion: "3"
  annotations: {agones.dev/container-passthrough-port-assignment: '{"game":[0]}'}
spec:
  nodeName: node
  containers: [{name: game, ports: [{hostPort: 7000}]}]
status:
  phase: Running
  podIPs: [{ip: 10.1.0.2}]
  containerStatuses: [{name: game, containerID: "c://1", restartCount: 1, state: {terminated: {exitCode: 1}}}]
---
apiVersion: v1
kind: Node
metadata: {name: node, resourceVersion: "4"}
status:
  addresses: [{type: ExternalIP, address: 10.0.0.1}, {type: Hostname, address: node}]
