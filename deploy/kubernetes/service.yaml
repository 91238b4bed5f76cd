apiVersion: v1
kind: Service
metadata:
  name: flipstream
  labels: {app.kubernetes.io/name: flipstream}
spec:
  selector: {app.kubernetes.io/name: flipstream}
  ports:
    - {name: http, port: 6066, targetPort: http}
