"""The server's periodic background task."""

import asyncio
import logging
from contextlib import suppress

from gemzsl._internal.system import release_memory
from gemzsl.api.dependencies import AppState
from gemzsl.errors import GemzslError

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5


async def run_maintenance_loop(app_state: AppState) -> None:
    """Check readiness, release free memory and delete expired images, until cancelled."""
    while True:
        with suppress(GemzslError):  # The check logs its own state changes.
            await app_state.readiness.raise_if_not_ready()
        try:
            await asyncio.to_thread(release_memory)
            await asyncio.to_thread(app_state.recognizer.delete_expired_images)
        except Exception as error:  # No error may end the loop.
            cause = error if isinstance(error, GemzslError) else type(error).__name__
            logger.warning("Failed to delete expired images: %s", cause)
        await asyncio.sleep(_INTERVAL_SECONDS)
