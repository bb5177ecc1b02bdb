# What `usher dev` loads into each region unless given -f. Copy it to start your own.
#
# `usher dev` pulls no image: every Pod runs the example game, or the command after `--`. On a cluster, set
# `image` to your game's.

# One match to a server.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 3
  template:
    metadata:
      # The example game sets this label when a player comes. Until then, a matchmaker can release the server.
      annotations:
        usher.dev/claim-window: 10m
        usher.dev/claim-signal: label:joined
    spec:
      ports:
        - name: game
          containerPort: 7654
      template:
        spec:
          containers:
            - name: game
              image: example.com/your-game:1
---
# Keeps three Ready, or more once requests are refused, up to ten in all. A region that reaches ten is full, and
# requests move on to the next.
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  policy:
    type: Buffer
    buffer:
      bufferSize: 3
      maxReplicas: 10
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 1
---
# Four matches share a server, counted in `rooms`.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: lobby
spec:
  replicas: 1
  template:
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        rooms:
          capacity: 4
      lists:
        players:
          capacity: 32
      template:
        spec:
          containers:
            - name: game
              image: example.com/your-game:1
