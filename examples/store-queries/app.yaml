# Page views, read over HTTP. The pods need the token first:
#   kubectl create secret generic views-readers --from-literal=token="$(openssl rand -hex 24)"
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: views}
spec:
  replicas: 2
  standbys: 1
  queryable:
    tokenSecret: {secret: views-readers, key: token}
  pipelines:
    # GET /v1/stores/totals/keys/home
    - name: totals
      from: {topic: page-views}
      steps:
        - count: {store: totals}
    # GET /v1/stores/minutes/windows?key=home
    - name: minutes
      from: {topic: page-views}
      steps:
        # The grace keeps an hour of windows to read.
        - count: {store: minutes, window: {tumbling: {size: 1m}, grace: 1h}}
