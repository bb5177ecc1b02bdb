# Takes a room on a running lobby server if one has space, and starts another if not.
#
#   kubectl create -f config/allocation.yaml -o yaml
#   usher allocate -f config/allocation.yaml

apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
spec:
  selectors:
    - gameServerState: Allocated
      matchLabels:
        agones.dev/fleet: lobby
      counters:
        rooms:
          minAvailable: 1
    - gameServerState: Ready
      matchLabels:
        agones.dev/fleet: lobby
  # The fullest first, so that the emptiest can drain.
  priorities:
    - type: Counter
      key: rooms
      order: Ascending
  counters:
    rooms:
      action: Increment
      amount: 1
