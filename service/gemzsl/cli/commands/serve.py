"""The `gemzsl serve` command."""

from typing import Annotated, Any

from typer import Option

from gemzsl.cli.options import ModelOptions, expand_model_options
from gemzsl.config import ImageCacheSettings, LogFormat, LogLevel, ServerSettings


def _create_option(name: str, help_text: str, **limits: Any) -> Any:
    """Create an option that the environment variable `GEMZSL_{name}` also sets."""
    return Option(envvar=f"GEMZSL_{name}", description=help_text, **limits)


@expand_model_options
def serve_model(
    host: Annotated[
        str, _create_option("HOST", "Bind address. A non-loopback address requires the API key.")
    ] = ServerSettings.host,
    port: Annotated[
        int, _create_option("PORT", "TCP port. 0 selects a free port.", ge=0, le=65535)
    ] = ServerSettings.port,
    api_key: Annotated[
        str | None, _create_option("API_KEY", "Prefer the variable: other users can see options.")
    ] = None,
    keep_seconds: Annotated[
        float, _create_option("KEEP_SECONDS", "Lifetime of a cached image and its image_id.", ge=0)
    ] = ImageCacheSettings.seconds,
    keep_megabytes: Annotated[
        float, _create_option("KEEP_MEGABYTES", "Size limit of the image cache.", ge=0)
    ] = ImageCacheSettings.megabytes,
    max_waiting: Annotated[
        int, _create_option("MAX_WAITING", "Concurrent request limit. More get a 503.", ge=1)
    ] = ServerSettings.max_concurrent_requests,
    drain_seconds: Annotated[
        float, _create_option("DRAIN_SECONDS", "Time to serve, as not ready, after SIGTERM.", ge=0)
    ] = ServerSettings.drain_seconds,
    log_format: Annotated[
        LogFormat, _create_option("LOG_FORMAT", "auto is text on a terminal, otherwise json.")
    ] = "auto",
    log_level: Annotated[LogLevel, _create_option("LOG_LEVEL", "info logs each request.")] = "info",
    *,
    model_options: ModelOptions,
) -> None:
    """Serve the REST API and the web page.

    Example: gemzsl serve --port 8000
    """
    from gemzsl._internal.system import configure_malloc

    configure_malloc()  # It must run before the libraries start their threads.

    from gemzsl.api.monitoring.log_config import configure_logging
    from gemzsl.api.server.runner import run_server

    configure_logging(log_format, log_level)
    api_key = (api_key or "").strip() or None
    settings = ServerSettings(host, port, api_key, max_waiting, drain_seconds)
    image_cache = ImageCacheSettings(keep_seconds, keep_megabytes)
    with model_options.load_recognizer(image_cache=image_cache) as recognizer:
        run_server(recognizer, settings)
