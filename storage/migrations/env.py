"""Runs migrations on the connection that `storage.versions.migrate` passes in."""

from alembic import context

from storage.versions import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
