# The address for clients.
apiVersion: v1
kind: Service
metadata:
  name: booster
spec:
  selector:
    app.kubernetes.io/name: booster
  # A client's cached prefixes, stored responses and jobs are on the replica that it last used.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# This gives each replica a name, such as booster-0.booster-pods.
apiVersion: v1
kind: Service
metadata:
  name: booster-pods
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: booster
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
