# docker compose -f docker-compose.yml -f docker/compose.postgres.yml up
services:
  gemzsl:
    environment:
      GEMZSL_STATE: postgresql://gemzsl@postgres/gemzsl
      # Passed outside the URL, so that the password needs no percent-encoding.
      PGPASSWORD: "${POSTGRES_PASSWORD:?Choose a POSTGRES_PASSWORD, for example in .env}"
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: gemzsl
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?Choose a POSTGRES_PASSWORD, for example in .env}"
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Use TCP: the temporary server that initializes a volume has only a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gemzsl]
      interval: 2s
      retries: 30
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  postgres:
