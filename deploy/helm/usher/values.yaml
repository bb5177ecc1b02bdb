# A key that is not listed here is refused. Where a switch is null, the profile decides.

# full        the gateway, controllers, extensions and ping service
# gateway     the gateway alone, beside Agones and in its namespace
# front-door  a gateway with no game servers, which forwards every request by policy
profile: full

image:
  # Required, since no image is published: deploy/image/build makes one.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. The sidecar needs them in each game namespace too.
  pullSecrets: []

# Where game servers run, or at a front door the namespaces that requests name. They must exist.
gameNamespaces: [default]

# The gateway and extensions may read Secrets here and nowhere else, to forward to other clusters.
policies:
  # By default gameNamespaces. [] grants nothing.
  namespaces: null
  # Narrows that to these Secrets.
  secretNames: []

# Such as {PlayerTracking: true}.
featureGates: {}
# The keys of the labels that identify a match, such as [match]. Logs, Events and the status page show them.
matchIdLabels: []
logLevel: info
# An OpenTelemetry collector, such as http://collector.monitoring:4317.
otlpEndpoint: ""
# Shows the status page to every Pod, with no authentication. kubectl port-forward works without it.
exposeStatus: false

# For the gateway and extensions.
allocation:
  # What replies and metrics call this cluster when no policy names it.
  clusterName: local
  # Route by policy even the requests that have no multiClusterSetting. On at a front door.
  routeByPolicy: null
  remoteTimeout: 10s
  totalTimeout: 30s
  maxInFlight: 2048
  # Requests that may wait for a server. By default as --max-waiting has it.
  maxWaiting: null
  receiptLifetime: 10m
  protectAgonesMetadata: false

# For the gateway and extensions, after SIGTERM.
shutdown:
  # How long to go on serving while not ready. At least the time that your load balancer takes to notice.
  noticeSeconds: 15
  # How long calls in flight then have to finish.
  drainSeconds: 60

gateway:
  # mutual, server (clients show no certificate) or none (plaintext).
  tls: mutual
  # The content of an --access-rules file, such as {clients: [...]}. Changes apply without a restart, except
  # the change from no rules to some, or back.
  accessRules: null
  unallocatedStatusCode: 429
  service:
    # Off in the profile gateway, whose Pods join Agones' Service.
    create: null
    name: agones-allocator
    port: 443
    type: LoadBalancer
    annotations: {}
    loadBalancerIP: ""
    loadBalancerSourceRanges: []
    externalTrafficPolicy: ""
    nodePort: 0
  # Every role has the keys from here to extraEnv.
  replicas: 3
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  nodeSelector: {}
  # These three replace the chart's own: a liking for nodes labelled and tainted agones.dev/agones-system,
  # and a spread over nodes and zones.
  affinity: null
  tolerations: null
  topologySpreadConstraints: null
  # Any other flag of `usher serve`, such as [--api-server-qps=400]. The chart cannot check these.
  extraArgs: []
  extraEnv: []

controllers:
  minPort: 7000
  maxPort: 8000
  # Such as {voice: [9000, 9100]}.
  additionalPortRanges: {}
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}

extensions:
  # Whether the API server calls them: the two webhook configurations, and the APIService.
  register: true
  # For control planes that cannot reach Pod addresses. It is outside the restricted Pod Security level.
  hostNetwork: false
  port: 8081
  adminPort: 8080
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}

sidecar:
  # By default usher's image. Agones' SDK server works too.
  image: ""
  resources:
    requests: {cpu: 30m}
  runAsUser: 1000
  healthPort: 8080
  requestsRateLimit: 500ms
  serviceAccount:
    name: agones-sdk
    annotations: {}
    # Old Agones sidecars, such as 1.29's, write with `update` where newer ones use `patch`.
    allowUpdate: false

ping:
  # On in the profile full.
  enabled: null
  response: ok
  # Datagrams a second from one port. All ports of an address together get 250 times as many.
  udpRateLimit: 20
  # Both take the keys of gateway.service. For a LoadBalancer, externalTrafficPolicy is Local by default.
  http: {create: true, name: agones-ping-http-service, port: 80, type: LoadBalancer}
  udp: {create: true, name: agones-ping-udp-service, port: 50000, type: LoadBalancer}
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 16Mi}

certificates:
  # generated     made by Helm where the Secret is missing, and then left alone
  # cert-manager  issued and renewed by cert-manager
  # existing      you make the Secrets
  source: generated
  # The names and addresses by which clients reach the gateway, besides those of its Service.
  hosts: []
  # More certificates that pin or vouch for clients, as {name: PEM}. Changes apply without a restart.
  clientCAs: {}
  # With cert-manager: who issues the gateway's certificate, such as {kind: ClusterIssuer, name: mine}.
  # By default a CA of the chart's own.
  issuerRef: {}
  # With existing: the PEM of the extensions' CA, unless their Secret has it as ca.crt.
  extensionsCA: ""

crds:
  # Off in the profile gateway, which runs on Agones' CRDs.
  install: null
  # Lets templates use Pod fields that are newer than usher.
  preserveUnknownPodFields: false

uninstall:
  # Makes `helm uninstall` end every match, and delete the CRDs with all their objects.
  deleteGameServers: false

priorityClass:
  create: true
  # By default the release's name, if the chart creates it.
  name: ""

metrics:
  # The prometheus.io/ annotations on each Pod.
  podAnnotations: true
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
