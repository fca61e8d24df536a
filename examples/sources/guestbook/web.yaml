# Wave 1 waits until the database is healthy.
apiVersion: v1
kind: Service
metadata:
  name: guestbook
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  selector: {app: guestbook}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: guestbook
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  replicas: 2   # change it and commit
  selector:
    matchLabels: {app: guestbook}
  template:
    metadata:
      labels: {app: guestbook}
    spec:
      containers:
        - name: web
          image: nginx:1.27
