# Settings for a gateway with no game servers of its own: usher serve --config config/front-door.yaml
#
# It sends every request where the policies of its namespace say; see policies.yaml.

roles: [gateway]
route-by-policy: true

listen: ":8443"
tls-dir: /etc/usher/tls
client-ca-dir: /etc/usher/client-ca

# Stop a matchmaker from overwriting labels such as agones.dev/fleet.
protect-agones-metadata: true

admin-listen: ":8080"
readiness-shutdown-duration: 15s
