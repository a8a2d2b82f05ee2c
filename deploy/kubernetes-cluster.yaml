# Workers with no persistent disk, scaled by KEDA on their backlog, as docs/monitoring.md
# describes. Set the image, the addresses, the sizes and the threshold, and make the Secret.
# This has not been run on a cluster.
apiVersion: v1
kind: Service
metadata:
  name: braid
spec:
  # Any worker takes SQL, and has the status of all. Prometheus must scrape each pod instead.
  selector:
    app.kubernetes.io/name: braid
  ports:
    - name: http
      port: 8642
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: braid
spec:
  # The ScaledObject sets the replicas. A new pod is ready before it has restored its slots, so
  # minReadySeconds should outlast a restore.
  minReadySeconds: 60
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: braid
  template:
    metadata:
      labels:
        app.kubernetes.io/name: braid
    spec:
      automountServiceAccountToken: false
      # The Service's variables would start with BRAID_, as braid's own do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: braid
      containers:
        - name: braid
          # Your own build of deploy/Dockerfile.
          image: braid
          args: [serve, --cluster, main, --worker, $(POD_NAME), --listen, "0.0.0.0:8642", --state, /var/lib/braid/state]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: BRAID_KAFKA
              value: kafka:9092
          envFrom:
            # BRAID_TOKEN, BRAID_CLICKHOUSE and any BRAID_SECRET_NAME.
            - secretRef:
                name: braid
          ports:
            - name: http
              containerPort: 8642
          resources:
            requests:
              cpu: "2"
              memory: 3Gi
              # Room for all of the state, which one worker has if it is the last.
              ephemeral-storage: 50Gi
            # braid takes two thirds of this as its --memory.
            limits:
              memory: 3Gi
          # /healthz answers while a worker waits for Kafka or restores, so neither gets it killed.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/braid
            - name: scratch
              mountPath: /tmp
      volumes:
        # Only a copy of what Kafka has. It outlasts a restart of the container, but not the pod.
        - name: state
          emptyDir: {}
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: braid
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: braid
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: braid
spec:
  scaleTargetRef:
    name: braid
  # Never zero: the workers are what measures the backlog.
  minReplicaCount: 2
  # The pipelines' shards, since a worker beyond that number gets no slot. The targets'
  # deduplication windows must be large enough for this many, or scaling up fails the pipeline.
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change stops all workers while slots move, and the backlog grows meanwhile. These
      # times must outlast a restore and its catching up, or one change would call for the next.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 180
          policies:
            - {type: Percent, value: 100, periodSeconds: 300}
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 900}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        query: |
          sum(max by (pipeline, source) (braid_cluster_lag_records{job="braid"}))
          + sum(max by (pipeline) (braid_cluster_shuffle_rows{job="braid"}))
        # The backlog that calls for one worker: what it reads in ten seconds or so.
        threshold: "1000000"
        # No data is not taken for no backlog, so the number of workers then stays as it is.
        ignoreNullValues: "false"
