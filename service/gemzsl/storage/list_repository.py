"""Queries on the `lists` table."""

from dataclasses import dataclass

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, delete, insert, select

from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.schemas import ClassList
from gemzsl.storage.tables import lists


@dataclass(frozen=True)
class ListRepository:
    """Reads and writes class lists on one connection. A list's key is its normalized name."""

    connection: Connection

    def find_list(self, name: str) -> ClassList | None:
        """Return a list, or None if it does not exist."""
        query = select(lists).filter_by(key=normalize_class_name(name))
        row = self.connection.execute(query).first()
        return None if row is None else ClassList(name=row.name, classes=from_json(row.members))

    def list_names(self) -> list[str]:
        """Return the names of all lists, sorted by key."""
        return sorted(self.connection.scalars(select(lists.c.name)), key=normalize_class_name)

    def put_list(self, class_list: ClassList) -> bool:
        """Create or replace a list. Return True if it was created."""
        name, members = class_list.name, to_json(class_list.classes).decode()
        is_new = not self.remove_list(name)
        row = {"key": normalize_class_name(name), "name": name, "members": members}
        self.connection.execute(insert(lists), row)
        return is_new

    def remove_list(self, name: str) -> bool:
        """Delete a list. Return True if it existed."""
        statement = delete(lists).filter_by(key=normalize_class_name(name))
        return self.connection.execute(statement).rowcount > 0
