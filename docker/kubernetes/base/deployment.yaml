apiVersion: apps/v1
kind: Deployment
metadata:
  name: gemzsl
spec:
  # No `replicas`: the autoscaler sets it.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gemzsl
    spec:
      # The Service would otherwise set GEMZSL_PORT to tcp://..., which overrides --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Covers GEMZSL_DRAIN_SECONDS plus up to 27 seconds for the requests in progress.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gemzsl
      containers:
        - name: gemzsl
          image: gemzsl:cpu
          ports:
            - name: http
              containerPort: 8000
          envFrom:
            - configMapRef:
                name: gemzsl
          env:
            - name: GEMZSL_STATE
              valueFrom:
                secretKeyRef:
                  name: gemzsl-access
                  key: state
            - name: GEMZSL_API_KEY
              valueFrom:
                secretKeyRef:
                  name: gemzsl-access
                  key: api-key
          resources:
            # The server runs one worker per core of the CPU limit.
            requests:
              cpu: "2"
              memory: 1536Mi
            limits:
              cpu: "2"
              memory: 1536Mi
          # Five minutes to download the backbone, migrate the state and read the classes.
          startupProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          # This probe does not check PostgreSQL, because a pod restart cannot fix the database.
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: weights
              mountPath: /weights
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: weights
          emptyDir:
            sizeLimit: 1Gi
        - name: tmp
          emptyDir:
            sizeLimit: 64Mi
