"""Background work: the Celery app, the worker, and the leases that make a lost or doubled message harmless."""
