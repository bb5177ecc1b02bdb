# This cluster first; when it is full or down, two others, 80 to 20: kubectl apply -f config/policies.yaml
#
# The Secret holds a client certificate that both remote gateways trust, and the CA of their own:
#   kubectl create secret generic remote-client --from-file=tls.crt --from-file=tls.key --from-file=ca.crt

# With no endpoints, a policy means this cluster. Without such a policy, this cluster is never tried.
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: eu
spec:
  priority: 1
  weight: 100
  connectionInfo:
    clusterName: eu
    namespace: default
---
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: us
spec:
  priority: 2
  weight: 80
  connectionInfo:
    clusterName: us
    namespace: default
    allocationEndpoints: ["us.example.com:443"]
    secretName: remote-client
---
apiVersion: multicluster.agones.dev/v1
kind: GameServerAllocationPolicy
metadata:
  name: asia
spec:
  priority: 2
  weight: 20
  connectionInfo:
    clusterName: asia
    namespace: default
    allocationEndpoints: ["asia.example.com:443"]
    secretName: remote-client
