"""The per-image error policy of `/classify/batch`, `classify_many` and `gemzsl classify`."""

from collections.abc import Callable

from gemzsl.errors import ErrorCode, GemzslError, InvalidInputError, TooLargeError

# These concern the call's options, so they would recur for every remaining image.
_OPTION_ERROR_CODES = (ErrorCode.INVALID_OPTION, ErrorCode.UNKNOWN_CLASS)


def capture_image_error[Result](process_image: Callable[[], Result]) -> Result | GemzslError:
    """Call `process_image`. Return, instead of raising, an error that the image or its box caused.

    Any other error, such as a failure of the model or the storage, propagates and ends the batch.
    """
    try:
        return process_image()
    except (InvalidInputError, TooLargeError) as error:
        if error.code in _OPTION_ERROR_CODES:
            raise
        return error
