# API replicas and workers, on a PostgreSQL database and an S3 bucket that you provide. Set `image`, and then:
#
#   kubectl create secret generic linclass --from-env-file=linclass.env
#   kubectl apply -f deploy/kubernetes.yaml
#
# linclass.env holds LINCLASS_API_KEY, LINCLASS_DATABASE_URL, LINCLASS_STORAGE_URL, and the AWS_ variables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linclass-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: linclass, role: api }
  template:
    metadata:
      labels: { app: linclass, role: api }
    spec:
      automountServiceAccountToken: false
      # The Service below would otherwise fill the environment with LINCLASS_ variables.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: linclass
          image: linclass:0.6.0
          args: [--role, api, --log-format, json]
          envFrom: [{ secretRef: { name: linclass } }]
          ports: [{ name: http, containerPort: 8080 }]
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 2Gi }
          # A new pod gets traffic only once it has reached the database and the bucket.
          startupProbe: { httpGet: { path: /health/ready, port: http }, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60 }
          # Not /health/ready: an outage would take every pod out at once, though their cached models still answer.
          readinessProbe: { httpGet: { path: /health/live, port: http }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /health/live, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          # It stops listening on SIGTERM, so the Service must hear first.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: work, mountPath: /data }]
      volumes: [{ name: work, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata:
  name: linclass
spec:
  selector: { app: linclass, role: api }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linclass-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: linclass, role: api }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linclass-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: linclass, role: worker }
  template:
    metadata:
      labels: { app: linclass, role: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: linclass
          image: linclass:0.6.0
          args: [--role, worker, --log-format, json]
          envFrom: [{ secretRef: { name: linclass } }]
          ports: [{ name: http, containerPort: 8080 }]
          # A job's threads follow the CPU limit, and the budget for jobs follows the memory limit.
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { cpu: "2", memory: 8Gi }
          readinessProbe: { httpGet: { path: /health/ready, port: http }, periodSeconds: 10, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /health/live, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 12 }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: work, mountPath: /data }]
      volumes: [{ name: work, emptyDir: {} }]
