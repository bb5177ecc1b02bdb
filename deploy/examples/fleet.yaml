# A Fleet of the small UDP game that is in usher's image. Put your image in place of IMAGE.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: game
          containerPort: 7654
      template:
        spec:
          containers:
            - name: game
              image: IMAGE
              args: [example-game]
