# One GPU per replica. Requires NVIDIA's device plugin and the GPU container image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - name: gemzsl
    newTag: gpu
configMapGenerator:
  - name: gemzsl
    behavior: merge
    literals:
      - GEMZSL_DEVICE=cuda
      - GEMZSL_MAX_WAITING=512
patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
