# Each replica has a volume of its own, which keeps its model, compiled kernels and saved prefixes.
# docs/containers.md says what to change, and how to make the secret.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: booster
spec:
  serviceName: booster-pods
  replicas: 2  # one answers while a rollout replaces the other
  selector:
    matchLabels:
      app.kubernetes.io/name: booster
  template:
    metadata:
      labels:
        app.kubernetes.io/name: booster
    spec:
      # The preStop pause (5), drain_s (60), and time to save prefixes and exit (32).
      terminationGracePeriodSeconds: 97
      # Otherwise a Service named booster-grpc would set BOOSTER_GRPC_PORT, to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # so that private files keep their modes
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: pull
          image: &image booster:0.1.0
          # A model that is already in the volume needs no network.
          command: [tini, -g, --, sh, -c, 'booster show "$MODEL" >/dev/null 2>&1 || booster pull "$MODEL"']
          env:
            - &model
              name: MODEL
              value: HuggingFaceTB/SmolLM2-135M-Instruct
          resources: &resources
            requests:
              cpu: "2"
              memory: 4Gi
            limits:  # Booster sizes its threads and its KV cache by these
              cpu: "2"
              memory: 4Gi
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: home, mountPath: /var/lib/booster}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: booster
          image: *image
          args:
            - serve
            - --model=$(MODEL)
            - --host=0.0.0.0
            - --log-format=json
            - --api-key-file=/etc/booster/keys/api-keys
            - --admin-key-file=/etc/booster/keys/admin-keys
            - --limit=drain_s=60
          env:
            - *model
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
          # The model has 30 minutes to load. The other probes begin after that.
          startupProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          # Booster restarts a dead worker itself, so liveness asks only whether the server answers.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            # SIGTERM closes the port, so it waits until the Service has stopped sending requests.
            preStop:
              exec:
                command: [sleep, "5"]
          resources: *resources
          securityContext: *restricted
          volumeMounts:
            - {name: home, mountPath: /var/lib/booster}
            - {name: tmp, mountPath: /tmp}
            # With a subPath, a changed secret would never reach the server.
            - {name: keys, mountPath: /etc/booster/keys, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: keys
          secret:
            secretName: booster-keys
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
