apiVersion: firewall.metal-stack.io/v2
kind: FirewallDeployment
metadata:
  name: edge
  namespace: default
spec:
  replicas: 2
  template:
    metadata:
      labels: {purpose: edge}
    spec:
      size: small
      image: firewall-ubuntu-3.0   # change it to watch a rollout
      partition: lab
      project: demo
      networks: [internet, private]
      controllerVersion: v2.3.0
      controllerURL: https://downloads.example.com/firewall-controller
      sshPublicKeys: [ssh-ed25519 AAAA example]
