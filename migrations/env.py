"""Alembic's entry point. `recsim.store.versions` supplies the connection or the dialect."""

from alembic import context

from recsim.store.schema import VERSION_TABLE

context.configure(version_table=VERSION_TABLE, **context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
