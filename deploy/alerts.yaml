# Example Prometheus rules. Every web process reports the same figures, so scrape the Service and not each pod.
groups:
  - name: controlplane
    rules:
      - alert: ControlplaneNotScraped
        expr: absent(controlplane_up)
        for: 5m
        annotations:
          summary: "/metrics is not being scraped, so no other alert can fire. Check the web process, its database and the token."
      - alert: ControlplaneProcessSilent
        expr: controlplane_process_age_seconds > 60
        for: 2m
        annotations:
          summary: "No {{ $labels.role }} has reported for a minute (sweep means beat, through Redis, to a worker)."
      - alert: ControlplaneQueueStuck
        expr: controlplane_queue_age_seconds > 120
        for: 5m
        annotations:
          summary: "Work for {{ $labels.cluster }} has waited for over two minutes."
      - alert: ControlplaneClusterDown
        expr: controlplane_cluster_up == 0
        for: 5m
        annotations:
          summary: "{{ $labels.cluster }} does not answer, or refuses our credentials."
      - alert: ControlplaneCredentialsExpiring
        expr: controlplane_cluster_credentials_left_seconds < 14 * 86400
        annotations:
          summary: "Our token or certificate for {{ $labels.cluster }} has less than two weeks left."
      - alert: ControlplaneClusterLeftPaused
        expr: controlplane_cluster_paused == 1
        for: 4h
        annotations:
          summary: "{{ $labels.cluster }} has been paused for four hours."
      - alert: ControlplaneWatchDown
        expr: controlplane_watch_up == 0 and on (cluster) controlplane_cluster_up == 1
        for: 5m
        annotations:
          summary: "The watch on {{ $labels.kind }} in {{ $labels.cluster }} is down, so drift is noticed late."
      - alert: ControlplaneResourcesInTrouble
        expr: sum by (cluster, kind) (controlplane_resources{state=~"Failing|Stalled"}) > 0
        for: 15m
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} resources in {{ $labels.cluster }} are failing or stalled."
      # What makes no progress becomes Stalled. These two are what waits on purpose, or for a deletion.
      - alert: ControlplaneResourcesWaiting
        expr: sum by (cluster, kind) (controlplane_resources{state="Reconciling", kind!="Fleet"}) > 0
        for: 2h
        annotations:
          summary: "For two hours, some {{ $labels.kind }} in {{ $labels.cluster }} has always been waiting, perhaps for a dependency."
      - alert: ControlplaneDeletionStuck
        expr: sum by (cluster, kind) (controlplane_resources{state="Terminating"}) > 0
        for: 1h
        annotations:
          summary: "For an hour, some {{ $labels.kind }} in {{ $labels.cluster }} has always been waiting to be deleted."
      - alert: ControlplaneNotificationsStuck
        expr: controlplane_notifications_age_seconds > 600
        for: 5m
        annotations:
          summary: "Messages for the notifier {{ $labels.notifier }} have waited for over ten minutes."
      - alert: ControlplaneClusterErrors
        expr: sum by (cluster) (rate(controlplane_cluster_requests_total{code=~"429|5.."}[10m])) > 1
        for: 10m
        annotations:
          summary: "{{ $labels.cluster }} throttles or fails more than one request a second."
