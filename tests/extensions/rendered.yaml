# What a chart renders when most of its values are unset.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
  labels:
    team:
spec:
  replicas: 1
  scheduling: ""
  template:
    metadata:
      labels:
        mode:
    spec:
      container: ""
      scheduling: ""
      ports:
        - {name: default, portPolicy: Passthrough, containerPort: 0, hostPort: 0, protocol: "", range: ""}
      health: {disabled: false, periodSeconds: 0, failureThreshold: 0}
      sdkServer: {logLevel: "", grpcPort: 0, httpPort: 0}
      eviction: {safe: ""}
      counters:
        rooms: {capacity: 0}
        unset:
      template:
        spec:
          imagePullSecrets:
            - name:
          terminationGracePeriodSeconds: 0
          containers:
            - name: game
              image: game
              resources:
                limits: {cpu: 0.5, memory: 1.0e+9}
              securityContext: {runAsUser: 0}
              readinessProbe:
                httpGet:
                  port: 80
                  httpHeaders:
                    - name: Token
                      value:
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  sync: {type: "", fixedInterval: {seconds: 0}}
  policy:
    type: Buffer
    buffer: {bufferSize: 1, minReplicas: 0, maxReplicas: 2}
    webhook:
      caBundle: ""
      service:
        name:
        namespace:
        port: 0
