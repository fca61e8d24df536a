# No wave is named, so these are in wave 0.
apiVersion: v1
kind: Service
metadata: {name: guestbook-database}
spec:
  selector: {app: guestbook-database}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guestbook-database}
spec:
  selector:
    matchLabels: {app: guestbook-database}
  template:
    metadata:
      labels: {app: guestbook-database}
    spec:
      containers:
        - name: redis
          image: redis:8
