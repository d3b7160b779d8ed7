"""The database schema. Every change to it needs a migration in `migrations/versions`."""

import re

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

# The state's format version: the revision id of the newest migration.
FORMAT_VERSION = "3"

_UNSTORABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")


class _KeyText(TypeDecorator[str]):
    """A text key. Looking up a value with NUL or a surrogate matches no row instead of failing."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        # No stored key contains \x01, because names may not contain control characters.
        return value and _UNSTORABLE_CHARACTER.sub("\x01", value)


metadata = MetaData()

# A single row of settings.
registry = Table(
    "registry",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("api_key", Text),
)

# The most recent writes to classes, examples and lists. Numbers are reused after a backup is
# restored, so each revision also has a random nonce, `stamp`.
revisions = Table(
    "revisions",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", BigInteger, nullable=False),
)

# The attribute names, in order, that a stored vector was written for.
vocabularies = Table(
    "vocabularies",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("names", Text, nullable=False),
)

# `key` is the normalized name, `vocabulary` a fingerprint, and `description` a JSON object.
classes = Table(
    "classes",
    metadata,
    Column("key", _KeyText, primary_key=True),
    Column("name", Text, nullable=False),
    Column("vocabulary", Text, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("description", Text, nullable=False),
    # Imported from CUB, so that its directory name, with the number, can replace or delete it.
    Column("is_cub", Boolean, nullable=False, server_default=false()),
)

# `photo` is a JPEG. `embedding` is little-endian float32, computed by `model_version`.
examples = Table(
    "examples",
    metadata,
    Column("class_key", _KeyText, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("model_version", Text, nullable=False),
    Column("embedding", LargeBinary, nullable=False),
    Column("photo", LargeBinary, nullable=False),
)

# `members` is a JSON array of class names.
lists = Table(
    "lists",
    metadata,
    Column("key", _KeyText, primary_key=True),
    Column("name", Text, nullable=False),
    Column("members", Text, nullable=False),
)

# The image cache. `id` is from `derive_record_id`, and `record` from `encrypt_record`.
photos = Table(
    "photos",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires", Double, nullable=False),
    Column("size", Integer, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("ix_photos_expires", "expires", "size"),
)
