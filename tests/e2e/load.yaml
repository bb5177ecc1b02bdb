# A scenario for loadtest, less its stages. The calls share servers, so a few Pods can take them all.
timeout: 20s
requests:
  - body: &room
      namespace: default
      gameServerSelectors:
        - {matchLabels: {agones.dev/fleet: lobby}, gameServerState: ALLOCATED, counters: {rooms: {minAvailable: 1}}}
        - {matchLabels: {agones.dev/fleet: lobby}, counters: {rooms: {minAvailable: 1}}}
      counters:
        rooms: {action: Increment, amount: 1}
    weight: 4
  - {body: *room, keyed: true, weight: 1}
