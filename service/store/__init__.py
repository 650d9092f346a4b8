"""The database, the spool and the job table."""
