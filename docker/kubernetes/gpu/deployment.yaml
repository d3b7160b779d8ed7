apiVersion: apps/v1
kind: Deployment
metadata:
  name: gemzsl
spec:
  # A surge pod would stay pending until a GPU is free.
  strategy:
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: gemzsl
          resources:
            # Images are decoded on the CPU, so CPU utilization still measures the load.
            requests:
              cpu: "4"
              memory: 6Gi
            limits:
              cpu: "4"
              memory: 6Gi
              nvidia.com/gpu: 1
