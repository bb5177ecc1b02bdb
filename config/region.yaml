# Settings for a cluster that runs game servers: usher serve --config config/region.yaml
#
# A key is the name of a flag; `usher serve --help` lists them all. Flags and variables override this file.

roles: [gateway, controllers, extensions]
# Sent to callers in the reply header usher-cluster.
cluster-name: eu

listen: ":8443"
tls-dir: /etc/usher/tls
client-ca-dir: /etc/usher/client-ca

extensions-listen: ":8081"
extensions-tls-dir: /etc/usher/extensions-tls

# Open these ports on the nodes' firewall.
min-port: 7000
max-port: 8000

admin-listen: ":8080"
# Longer than the load balancer takes to notice a failing probe.
readiness-shutdown-duration: 15s
