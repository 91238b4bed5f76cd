apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
images:
  - name: flipstream
    newName: registry.example.com/flipstream # Where you pushed the image.
    newTag: 0.1.0
configMapGenerator:
  - name: flipstream
    literals:
      - FLIPSTREAM_BROKER=kafka:9092
      - FLIPSTREAM_LOG_FORMAT=json
