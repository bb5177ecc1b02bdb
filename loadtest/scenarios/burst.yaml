# One caller on an idle gateway, then as much as 40 callers can get. It takes 1,050 servers.
name: Burst
stages:
  - { name: idle, callers: 1, pause: 50ms, calls: 50 }
  - { name: burst, callers: 40, calls: 1000 }
requests:
  - body:
      namespace: default
      gameServerSelectors:
        - matchLabels: { agones.dev/fleet: arena }
