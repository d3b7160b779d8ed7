# docker compose -f docker-compose.yml -f docker/compose.gpu.yml up
services:
  gemzsl:
    build:
      args:
        EXTRAS: "[gpu,postgres]"
    image: gemzsl:gpu
    environment:
      GEMZSL_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
