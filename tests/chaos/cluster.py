"""One web process and three workers, on servers of their own."""

import re
import threading
import time

import psycopg

from tests.support.installation import eventually
from tests.support.services import free_port

WORKERS = 3
MODEL_TIMEOUT_SECONDS = 6
BUSY = """
    SELECT 'round ' || id || ' is ' || state FROM goals_round WHERE state <> 'settled'
    UNION ALL SELECT 'the conversation of ' || board_id || ' is ' || state FROM goals_conversation WHERE state <> 'idle'
    UNION ALL SELECT 'the routine ' || id || ' is due' FROM goals_routine WHERE next_at < now() + interval '1 minute'
    UNION ALL SELECT 'the routine ' || routine_id || ' is checking' FROM goals_routinerun WHERE outcome = 'checking'
    UNION ALL SELECT goal.id || ' is to be confirmed' FROM goals_goal goal JOIN cybernetics_board board
        ON board.id = board_id WHERE auto_confirm <> '' AND status = 'met' AND left_to_people = ''
"""


class Cluster:
    def __init__(self, installation, database, broker):
        self.installation, self.database, self.broker = installation, database, broker
        self.began, self.ending = time.monotonic(), threading.Event()
        self.progress = 0.0
        """The share of the faults that have come or are next. People keep pace, so each finds work in flight."""
        self.port = free_port()
        installation.url = f"http://127.0.0.1:{self.port}"
        installation.variables["CYBERNETICS_MODEL_TIMEOUT"] = str(MODEL_TIMEOUT_SECONDS)
        self.web = self.start_web()
        self.workers = [self.start_worker() for _ in range(WORKERS)]

    def wait_until_started(self, *processes):
        for process in processes:
            eventually(lambda log=process.log: re.search("is ready|is serving", log.read_text()), seconds=120)

    def announce(self, text):
        print(f"{time.monotonic() - self.began:6.1f} s  {text}")

    def start_web(self):
        return self.installation.start("serve", "--port", self.port)

    def start_worker(self):
        return self.installation.start("worker")

    def rows(self, query, *parameters):
        """Waits out a restart."""
        deadline = time.monotonic() + 60
        while True:
            try:
                with psycopg.connect(self.installation.variables["DATABASE_URL"]) as connection:
                    return connection.execute(query, parameters or None).fetchall()
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def values(self, query, *parameters):
        return [value for (value,) in self.rows(query, *parameters)]

    def wait_until_quiet(self, seconds):
        deadline = time.monotonic() + seconds
        while self.values(BUSY) and time.monotonic() < deadline:
            time.sleep(0.5)
