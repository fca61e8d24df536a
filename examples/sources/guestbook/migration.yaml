# It runs once for each change, before any wave.
apiVersion: batch/v1
kind: Job
metadata:
  name: guestbook-migration
  annotations: {argocd.argoproj.io/hook: PreSync}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox:1.37   # in the sandbox, the tag `broken` never starts, which holds the release
          command: [echo, migrated]
