"""One `serve` and two workers on PostgreSQL and Redis, and what they hold."""

from concurrent.futures import ThreadPoolExecutor

import psutil
from django.db import connection

from tests.support.installation import eventually

CLIENTS = 8


def start_cluster(installation):
    """Gives the workers' processes, once they are ready."""
    installation.start("worker")
    server = installation.serve()
    workers = [process for process in installation.processes if process is not server]
    eventually(lambda: all("is ready" in worker.log.read_text() for worker in workers))
    return [psutil.Process(worker.pid) for worker in workers]


def start_goals(member, boards):
    assert member.api  # made once, before the threads share it
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(member.start, boards))


def use_script(member, name):
    member.api.patch("/orgs/team/config", json={"sessionModel": f"openai/{name}"}).raise_for_status()


def megabytes(processes):
    return sum(process.memory_info().rss for process in processes) // 10**6


def database_connections():
    """Of `serve` and the workers: this process's own are left out."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_type = 'client backend' AND application_name <> current_setting('application_name')"
        )
        return cursor.fetchone()[0]
