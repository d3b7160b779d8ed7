"""Downloads from the Hugging Face hub: timeouts, error messages and verified backbones."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.error import URLError

from gemzsl.artifacts.checksums import FileVersion, hash_bytes, read_file
from gemzsl.artifacts.manifest import BackboneSource
from gemzsl.errors import ErrorCode, GemzslError, UnavailableError

HUB_FILE = "model.safetensors"
# The hub's HTTP client raises OverflowError for a timeout above 2**31 ms (24 days).
_MAX_TIMEOUT_SECONDS = 86_400
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)

log = logging.getLogger(__name__)


def fetch_backbone(source: BackboneSource) -> tuple[bytes, FileVersion]:
    """Read the cached weights, and download them if the cache has no copy with the checksum."""
    from huggingface_hub import try_to_load_from_cache

    assert source.repo
    cached = try_to_load_from_cache(source.repo, HUB_FILE, revision=source.revision)
    if isinstance(cached, str):
        content, version = read_file(Path(cached).absolute())
        if hash_bytes(content) == source.sha256:
            return content, version
        log.warning("The cached file %s does not match the model's checksum.", cached)
    log.info("Fetching the backbone %s from the Hugging Face hub. This happens once.", source.repo)
    path = download_weights(source.repo, source.revision, force=isinstance(cached, str))
    content, version = read_file(path.absolute())
    if hash_bytes(content) != source.sha256:
        detail = (
            f"The weights of {source.repo} do not match the model's checksum, so they are not "
            "used. Start again to repeat the download."
        )
        raise UnavailableError(ErrorCode.BACKBONE_CORRUPT, detail)
    return content, version


def download_weights(repo: str, revision: str | None, *, force: bool = False) -> Path:
    """Download a repository's weights into the hub's cache, with a progress bar."""
    from huggingface_hub import hf_hub_download

    alternative = "use a model that `gemzsl export` wrote elsewhere"
    with guard_download(repo, ErrorCode.BACKBONE_UNAVAILABLE, alternative):
        return Path(hf_hub_download(repo, HUB_FILE, revision=revision, force_download=force))


@contextmanager
def guard_download(name: str, error_code: ErrorCode, alternative: str) -> Iterator[None]:
    """Cap the hub's timeouts, and convert a failure of the block to `UnavailableError`.

    Every call that may download, directly or through timm or transformers, runs in this block.
    `alternative` tells the user how to proceed without the download.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        yield
    except GemzslError:
        raise
    except Exception as error:  # The download clients' errors share no base class.
        detail = f"Cannot download {name}: {_describe_failure(error)}, or {alternative}."
        raise UnavailableError(error_code, detail) from error


def _describe_failure(error: BaseException) -> str:
    """Return the cause of a failed download and its remedy, from the exception chain."""
    from huggingface_hub import is_offline_mode
    from huggingface_hub.errors import HfHubHTTPError

    if is_offline_mode():
        return "HF_HUB_OFFLINE is set, and the cache has no valid copy. Unset HF_HUB_OFFLINE"
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    for cause in chain:
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            remedy = {
                401: "Check the name, and set HF_TOKEN to a valid token",
                403: "Set HF_TOKEN to a token that has access",
                404: "Check the name, the revision and HF_ENDPOINT",
            }.get(status, "Try again later")
            return f"{cause.response.url.host} returned HTTP {status}. {remedy}"
        if isinstance(cause, OSError) and (cause.filename or cause.errno in _DISK_FULL_ERRNOS):
            return (
                f"cannot access {cause.filename or 'the cache'} ({cause.strerror}). "
                "Set HF_HOME to a writable directory with free space"
            )
    summary = f"{type(chain[-1]).__name__}: {' '.join(str(chain[-1]).split())[:200]}"
    is_network_error = any(
        isinstance(cause, ConnectionError | TimeoutError | URLError)
        or type(cause).__module__.startswith(("httpx", "httpcore"))
        for cause in chain
    )
    return f"{summary.rstrip('.: ')}. {'Check the network' if is_network_error else 'Correct this'}"
