apiVersion: v2
name: usher
description: A multi-cluster allocation gateway and controllers for dedicated game servers
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
