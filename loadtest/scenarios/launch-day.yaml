# Doors open: a trickle of matches, a ramp, then a sustained peak. It takes about 11,000 servers,
# so the Fleets need an autoscaler or games that end by themselves.
name: Launch day
timeout: 5s
stages:
  - { name: trickle, rate: 5, duration: 30s }
  - { name: ramp, rate: 5, rampTo: 100, duration: 1m30s }
  - { name: peak, rate: 100, duration: 1m }
requests:
  - weight: 80
    keyed: true
    body:
      namespace: default
      multiClusterSetting: { enabled: true }
      gameServerSelectors:
        - matchLabels: { agones.dev/fleet: arena }
  - weight: 20
    keyed: true
    headers: { usher-wait: 2s }
    body:
      namespace: default
      multiClusterSetting: { enabled: true }
      gameServerSelectors:
        - matchLabels: { agones.dev/fleet: arena }
      metadata:
        labels: { mode: ranked }
