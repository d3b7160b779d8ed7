"""The exception hierarchy and the stable error codes of the Python API, CLI and REST API."""

from enum import StrEnum, auto
from typing import ClassVar, Self

from gemzsl.config import MAX_NAME_LENGTH


class ErrorCode(StrEnum):
    """The `code` of an error. Its value, the member's name in lower case, is public."""

    BACKBONE_CORRUPT = auto()
    BACKBONE_UNAVAILABLE = auto()
    BODY_TOO_LARGE = auto()
    CACHE_INCOMPATIBLE = auto()
    CANNOT_LISTEN = auto()
    CLASS_EXISTS = auto()
    CLASS_INACTIVE = auto()
    CLASS_NOT_FOUND = auto()
    CLASS_OF_OTHER_MODEL = auto()
    CLASS_REMOVED = auto()
    CLIENT_CLOSED = auto()
    DAMAGED_IMAGE = auto()
    DUPLICATE_CLASS = auto()
    EMPTY_IMAGE = auto()
    EXAMPLE_NOT_FOUND = auto()
    FILE_TOO_LARGE = auto()
    FOREIGN_HOST = auto()
    FOREIGN_ORIGIN = auto()
    FORWARDED_REQUEST = auto()
    HEAD_TOO_LARGE = auto()
    IMAGE_NOT_FOUND = auto()
    INFERENCE_FAILED = auto()
    INTERNAL_ERROR = auto()
    INVALID_BASE64 = auto()
    INVALID_BOX = auto()
    INVALID_BOXES = auto()
    INVALID_DATASET = auto()
    INVALID_DESCRIPTION = auto()
    INVALID_FORM = auto()
    INVALID_HTTP = auto()
    INVALID_JSON = auto()
    INVALID_LIST = auto()
    INVALID_NAME = auto()
    INVALID_OPTION = auto()
    INVALID_RECIPE = auto()
    INVALID_STATE = auto()
    INVALID_TABLE = auto()
    INVALID_WORD_VECTORS = auto()
    JSON_TOO_DEEP = auto()
    JSON_TOO_LARGE = auto()
    LIST_NOT_FOUND = auto()
    MISSING_FILE = auto()
    MODEL_DAMAGED = auto()
    MODEL_INCOMPLETE = auto()
    MODEL_NOT_FOUND = auto()
    MODEL_TOO_NEW = auto()
    NAME_TOO_LONG = auto()
    TEXT_TOO_LONG = auto()
    NO_CANDIDATES = auto()
    NO_CUDA = auto()
    NO_PHOTOS = auto()
    NO_POSTGRES = auto()
    NO_TEMPORARY_FOLDER = auto()
    NO_TORCH = auto()
    NO_TRAINING = auto()
    NO_UNSEEN_CLASSES = auto()
    NOT_AN_IMAGE = auto()
    NOT_UTF8 = auto()
    OUT_OF_MEMORY = auto()
    OUTPUT_BUSY = auto()
    OUTPUT_EXISTS = auto()
    OUTPUT_IN_USE = auto()
    OUTPUT_NOT_WRITABLE = auto()
    OUTPUT_UNAVAILABLE = auto()
    OVERLOADED = auto()
    REQUEST_TIMEOUT = auto()
    SCIPY_MISSING = auto()
    SEEN_CLASS = auto()
    SHUTTING_DOWN = auto()
    SOURCE_NOT_FOUND = auto()
    STATE_NOT_FOUND = auto()
    STATE_TOO_NEW = auto()
    STATE_UNAVAILABLE = auto()
    TABLE_TOO_LARGE = auto()
    TEXT_ENCODER_UNAVAILABLE = auto()
    TOO_MANY_CLASSES = auto()
    TOO_MANY_EXAMPLES = auto()
    TOO_MANY_FILES = auto()
    TOO_MANY_PHOTOS = auto()
    TOO_MANY_PIXELS = auto()
    TOO_MANY_PREDICTIONS = auto()
    TRAINING_DIVERGED = auto()
    UNAUTHORIZED = auto()
    UNKNOWN_ATTRIBUTE = auto()
    UNKNOWN_CLASS = auto()
    UNREADABLE_FILE = auto()


class GemzslError(Exception):
    """The base class of all errors that gemzsl reports to its users.

    Attributes:
        code: The stable identifier that programs should match on.
        detail: The message, which states the cause and the remedy. Its wording may change.
        status: The HTTP status code of the error's type.
    """

    status: ClassVar[int] = 500

    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail

    def with_context(self, prefix: str) -> Self:
        """Return an error of the same type and code whose `detail` starts with `prefix`."""
        return type(self)(self.code, f"{prefix}{self.detail}")


class NotFoundError(GemzslError):
    """The requested class, example, list or cached image does not exist."""

    status = 404


class ConflictError(GemzslError):
    """The request conflicts with the stored data."""

    status = 409


class TooLargeError(GemzslError):
    """The input exceeds a documented limit."""

    status = 413


class InvalidInputError(GemzslError):
    """An image, description or option is invalid."""

    status = 422


class UnavailableError(GemzslError):
    """The model, the device or the state is currently unavailable."""

    status = 503


def build_out_of_memory_error() -> UnavailableError:
    """Return the error for a failed allocation, which does not mean that the input is invalid."""
    return UnavailableError(ErrorCode.OUT_OF_MEMORY, "Out of memory. Retry later.")


def truncate_repr(value: object) -> str:
    """Return `repr(value)` for a message, truncated if it is longer than any valid name."""
    text = repr(value)
    return text if len(text) <= MAX_NAME_LENGTH + 2 else f"{text[:60]}..."
