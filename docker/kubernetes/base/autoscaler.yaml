apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gemzsl
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: gemzsl
  minReplicas: 2
  # Each replica opens up to 8 connections, and PostgreSQL allows 100 by default.
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
