{{- $name := include "rgpu.name" . }}
{{- $state := "/var/lib/rgpu/state" }}
{{- $host := .Values.listenAddress }}
{{- if contains ":" $host }}{{ $host = printf "[%s]" $host }}{{ end }}
{{- $nodes := .Values.nodeSelector | default (dict "nvidia.com/gpu.present" "true") -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rgpu.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rgpu.selector" . | nindent 6 }}
  updateStrategy: {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels: {{- include "rgpu.selector" . | nindent 8 }}
    spec:
      nodeSelector: {{- merge (dict "kubernetes.io/arch" "amd64") $nodes | toYaml | nindent 8 }}
      {{- range $key := list "tolerations" "runtimeClassName" "priorityClassName" "imagePullSecrets" "hostNetwork" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      # NVML reports memory by the host's pids.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: rgpud
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          command: [rgpud]
          args:
            - --state={{ $state }}
            - --revoked-from=/etc/rgpu/revoked
            - --store=/var/lib/rgpu/libraries
            - --cache=/var/lib/rgpu/cache
            - --listen={{ $host }}:{{ .Values.port }}
            - --metrics={{ $host }}:{{ .Values.metricsPort }}
            {{- if .Values.trustedFabric }}
            - --trusted-fabric
            {{- end }}
            {{- with .Values.links }}
            - --links={{ join "," . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: compute,utility
            {{- /* It would override the device plugin's choice. */}}
            {{- if not (dig "limits" "nvidia.com/gpu" 0 (.Values.resources | default dict)) }}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: rgpu
              containerPort: {{ .Values.port }}
            - name: metrics
              containerPort: {{ .Values.metricsPort }}
          # /healthz fails on a drained server, whose programs must go on. So life is asked for on
          # the administrator's socket, which no client can crowd, and with patience.
          startupProbe:
            exec: &answers
              command: [rgpud, lease, list, --state={{ $state }}]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            exec: *answers
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Root, to give each tenant's workers a user, a cache and their GPUs, and to end them.
            # SYS_RESOURCE lifts the limit on locked memory for workers, which have no capability.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [SETUID, SETGID, CHOWN, DAC_OVERRIDE, KILL, SYS_ADMIN, SYS_RESOURCE]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids the mounts that give a worker its own /tmp and GPUs.
            appArmorProfile:
              type: Unconfined
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: host
              mountPath: /var/lib/rgpu
            - name: identity
              mountPath: {{ $state }}/identity
              subPath: identity
              readOnly: true
            - name: revoked
              mountPath: /etc/rgpu/revoked
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: host
          hostPath:
            path: {{ .Values.hostPath | quote }}
            type: DirectoryOrCreate
        - name: identity
          secret:
            secretName: {{ .Values.identity.existingSecret | default (printf "%s-identity" $name) | quote }}
            # Named, so that a Secret without this key stops the pod with a message.
            items:
              - key: identity
                path: identity
                mode: 384 # 600 in octal
        - name: revoked
          configMap:
            name: {{ $name }}-revoked
        - name: tmp
          emptyDir: {}
