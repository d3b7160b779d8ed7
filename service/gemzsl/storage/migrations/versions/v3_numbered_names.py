"""Format 3: a name's leading number is part of its key, and CUB's classes are marked."""

import json
import re
import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

# Copied from `descriptions.normalization`, so that changes there do not affect this migration.
_LEADING_NUMBER = re.compile(r"^(\d{3})\.(?=[^\W\d_])")
_WORD_SEPARATOR = re.compile(r"[\s_]+|(?<=[^\W\d_])-(?=[^\W\d_])")


def upgrade() -> None:
    """Append the number to the keys of numbered classes, of their examples and of lists."""
    connection = op.get_bind()
    op.add_column(
        "classes", sa.Column("is_cub", sa.Boolean, nullable=False, server_default=sa.false())
    )
    class_rows = connection.execute(sa.text("SELECT key, name FROM classes"))
    class_names = {row.key: row.name for row in class_rows}
    list_names = {}
    list_rows = connection.execute(sa.text("SELECT key, name, members FROM lists")).all()
    for key, name, members in list_rows:
        list_names[key] = name
        # A member's number may differ from the current number of its class.
        old_members = json.loads(members)
        new_members = [_resolve_member_name(member, class_names) for member in old_members]
        if new_members != old_members:
            connection.execute(
                sa.text("UPDATE lists SET members = :members WHERE key = :key"),
                {"key": key, "members": json.dumps(new_members)},
            )
    _update_keys(connection, "classes", "key", class_names)
    _update_keys(connection, "examples", "class_key", class_names)
    _update_keys(connection, "lists", "key", list_names)
    _mark_cub_classes(connection)


def _split_name(name: str) -> tuple[str, str | None]:
    """Return a name's format 2 key, and its leading number if it has one."""
    folded = unicodedata.normalize("NFKC", name).strip().casefold()
    match = _LEADING_NUMBER.match(folded)
    key = _WORD_SEPARATOR.sub(" ", _LEADING_NUMBER.sub("", folded)).strip()
    return key, match[1] if match else None


def _resolve_member_name(member: str, class_names: dict[str, str]) -> str:
    key, number = _split_name(member)
    class_name = class_names.get(key, member)
    return member if _split_name(class_name)[1] == number else class_name


def _update_keys(connection: sa.Connection, table: str, column: str, names: dict[str, str]) -> None:
    changes = [
        {"old": key, "new": f"{key}\t{number}"}
        for key, name in names.items()
        if (number := _split_name(name)[1])
    ]
    if changes:
        statement = sa.text(f"UPDATE {table} SET {column} = :new WHERE {column} = :old")
        connection.execute(statement, changes)


def _mark_cub_classes(connection: sa.Connection) -> None:
    """Mark the classes that name every one of CUB's attributes, as an import of CUB wrote them."""
    query = sa.text(
        "SELECT key, description FROM classes WHERE vocabulary = :fingerprint "
        """AND description LIKE '{"attributes":{"has%'"""
    )
    vocabularies = connection.execute(sa.text("SELECT fingerprint, names FROM vocabularies")).all()
    for fingerprint, names in vocabularies:
        attribute_names = set(json.loads(names))
        with connection.execute(
            query, {"fingerprint": fingerprint}, execution_options={"yield_per": 500}
        ) as rows:
            cub_keys = [
                {"key": key}
                for key, description in rows
                if json.loads(description)["attributes"].keys() == attribute_names
            ]
        if cub_keys:
            statement = sa.text("UPDATE classes SET is_cub = TRUE WHERE key = :key")
            connection.execute(statement, cub_keys)
