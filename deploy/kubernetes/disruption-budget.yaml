# Draining nodes evicts one replica at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: booster
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: booster
