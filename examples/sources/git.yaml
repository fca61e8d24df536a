apiVersion: controlplane.internal/v1
kind: Bundle
metadata:
  name: guestbook
  namespace: default
spec:
  source:
    git:
      url: https://git.example/guestbook.git   # `up --demo` puts in its own, made from the folder guestbook
      ref: main
    interval: 3s   # for the demo; elsewhere, keep the default of 1m and add a webhook
