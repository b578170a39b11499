apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "weir.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The operator reads the connection as it starts, so a change has to restart it.
        checksum/default-connection: {{ toJson .Values.defaultConnection | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "weir.name" . }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "weir.image" (list . "operator") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --namespace={{ .Release.Namespace }}
            - {{ print "--sidecar-image=" (include "weir.image" (list . "sidecar")) | quote }}
            - --sidecar-pull-policy={{ .Values.image.pullPolicy }}
            {{- with .Values.image.pullSecrets }}
            - --sidecar-pull-secrets={{ join "," . }}
            {{- end }}
            {{- with .Values.installation }}
            - {{ print "--installation=" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.shard }}
            - --shard={{ . }}
            {{- end }}
            {{- if .Values.defaultConnection }}
            - --default-connection=/etc/weir/default-connection.json
            {{- end }}
            {{- if .Values.log.json }}
            - --log-json
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: WEIR_LOG
              value: {{ .Values.log.level | default "info" | quote }}
            # With a heap for each thread, what one has freed would stay resident beside what the next takes.
            - {name: MALLOC_ARENA_MAX, value: "1"}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          {{- if .Values.defaultConnection }}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ include "weir.name" . }}}}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "weir.selector" . | nindent 14 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
