apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: web, persistentVolumeClaim: {claimName: web}}]
  containers:
    - name: web
      image: $IMAGE
      command: [sh, -c, "echo hello > /web/page && exec httpd -f -p 8080 -h /web"]
      volumeMounts: [{name: web, mountPath: /web}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
