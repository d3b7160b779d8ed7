"""The REST API: the FastAPI application and the server that runs it."""
