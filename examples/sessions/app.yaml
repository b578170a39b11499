# Sums up each user's visit. A visit ends after 30 minutes without a page view.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: sessions}
spec:
  pipelines:
    - name: visits
      from: {topic: page-views, valueFormat: json, timestamp: value.at}
      steps:
        - aggregate:
            store: visits
            window: {session: {gap: 30m}, grace: 5m}
            emit: Final
            initial: '{"views": 0, "spent": 0}'
            add: '{"views": acc.views + 1, "spent": acc.spent + decimal(value.?spent.orValue(0))}'
            # A view that arrives late can join two sessions.
            merge: '{"views": left.views + right.views, "spent": left.spent + right.spent}'
        - toStream: {}
        - map:
            # Without this, the key that is written would hold the window too.
            key: key
            value: |
              {
                "start": rfc3339(window.start),
                "minutes": (window.end - window.start) / duration("1m")
              }.with(value)
      to: {topic: visits, create: {}}
