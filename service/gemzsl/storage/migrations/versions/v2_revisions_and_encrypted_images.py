"""Format 2: revisions have a random nonce, and cached images are encrypted."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    """Move the revision to a separate table, and delete the unencrypted cached images."""
    op.create_table(
        "revisions",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO revisions SELECT revision, 0 FROM registry")
    op.drop_column("registry", "revision")
    op.execute("DELETE FROM photos")
    if op.get_bind().dialect.name == "postgresql":
        # An unlogged table is excluded from the write-ahead log, standbys and base backups.
        op.execute("ALTER TABLE photos SET UNLOGGED, ALTER record SET STORAGE EXTERNAL")
