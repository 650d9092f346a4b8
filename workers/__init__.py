"""The Celery app, its dispatcher and the supervisor."""
