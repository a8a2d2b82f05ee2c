# docs/deploy.md says what to change, and how to make the Secret. This has not been run on a cluster.
apiVersion: v1
kind: Service
metadata:
  name: braid
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: braid
  ports:
    - name: http
      port: 8642
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: braid
spec:
  serviceName: braid
  # A second replica would be a server of its own, with its own pipelines.
  replicas: 1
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
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: braid
          # Your own build of deploy/Dockerfile.
          image: braid
          args: [serve, --listen, "0.0.0.0:8642", --state, /var/lib/braid/state]
          env:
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
            # braid takes two thirds of this as its --memory.
            limits:
              memory: 3Gi
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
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
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
