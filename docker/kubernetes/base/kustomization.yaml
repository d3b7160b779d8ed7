# Needs the Secret `gemzsl-access`, and an image that the cluster can pull: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
labels:
  - pairs:
      app.kubernetes.io/name: gemzsl
    includeSelectors: true
# The generated name includes a hash of the settings, so changing them triggers a rollout.
configMapGenerator:
  - name: gemzsl
    literals:
      - GEMZSL_MODEL=birds
      # Long enough for every node and ingress to remove a terminating pod from its endpoints.
      - GEMZSL_DRAIN_SECONDS=10
