# The chart's defaults, but for what one small node with no load balancer needs.
gateway:
  replicas: 2
  resources: {requests: {cpu: 10m}}
controllers: {resources: {requests: {cpu: 10m}}}
extensions: {resources: {requests: {cpu: 10m}}}
sidecar: {resources: {requests: {cpu: 5m}}}
ping: {replicas: 1}
