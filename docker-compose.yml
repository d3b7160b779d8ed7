name: gemzsl

services:
  gemzsl:
    build:
      context: .
      dockerfile: docker/Dockerfile
    image: gemzsl:cpu
    pull_policy: build
    ports:
      # A published port bypasses the host's firewall, so this stays on loopback by default.
      - "${GEMZSL_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      GEMZSL_API_KEY: "${GEMZSL_API_KEY:-}"
    volumes:
      - state:/state
      - weights:/weights
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 35s
    logging:
      # The server logs one line per request, and this driver rotates the log files.
      driver: local

volumes:
  state:
  weights:
