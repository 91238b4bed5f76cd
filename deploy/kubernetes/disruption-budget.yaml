apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flipstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: flipstream}
