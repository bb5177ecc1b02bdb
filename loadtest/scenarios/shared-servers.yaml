# Many matches to a server: take a room on a server that is in use if one has any, else open a Ready one.
name: Shared servers
stages:
  - { callers: 200, calls: 4000, duration: 1m }
requests:
  - body:
      namespace: default
      gameServerSelectors:
        - matchLabels: { agones.dev/fleet: lobby }
          gameServerState: ALLOCATED
          counters: { rooms: { minAvailable: 1 } }
        - matchLabels: { agones.dev/fleet: lobby }
          counters: { rooms: { minAvailable: 1 } }
      counters:
        rooms: { action: Increment, amount: 1 }
