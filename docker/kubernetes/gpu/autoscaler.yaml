apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gemzsl
spec:
  maxReplicas: 4
  # A process runs its Python code on little more than one core, so the target is lower.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 40
