"""The uvicorn server: listening socket, HTTP protocol and graceful shutdown."""
