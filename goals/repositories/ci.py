"""Which failures of CI are a goal's to mend, and what its agent is told of them."""

import re
from fnmatch import fnmatchcase

from cybernetics.masking import ending
from goals.repositories.context import Poll
from relay.forges.base import Job
from relay.forges.errors import ForgeError, RateLimited

LOGS_SHOWN, LOG_LENGTH = 3, 5000
EVENT = re.compile(r" \((push|pull_request)\)$")  # Gitea adds it to a job's name


def failures(poll: Poll, commit: str, jobs: list[Job]) -> str:
    """Tells of the jobs that fail on the commit and not on the followed branch. Empty unless one blocks the merge.

    The others are told too, since a required job often only gathers their results.
    """
    failed = [job for job in jobs if job.state == "failure"]
    if failed:
        excused = {EVENT.sub("", job.name) for job in poll.jobs_on_head if job.state == "failure"}
        failed = [job for job in failed if EVENT.sub("", job.name) not in excused]
    failed.sort(key=lambda job: not _blocks(poll, job))
    if not (failed and _blocks(poll, failed[0])):
        return ""
    names = [f"{job.name}: {job.description} {job.url}" for job in failed]
    return "\n".join([*names, *filter(None, (_log(poll, commit, job) for job in failed[:LOGS_SHOWN]))])


def _blocks(poll: Poll, job: Job) -> bool:
    """Where the branch names no required job, every job counts."""
    return any(job.name == name or fnmatchcase(job.name, name) for name in poll.required_jobs or ["*"])


def _log(poll: Poll, commit: str, job: Job) -> str:
    assert poll.forge
    try:
        log = poll.masker.clean(poll.forge.failure_log(job, commit))
    except RateLimited:
        raise
    except ForgeError as error:  # a log may have expired, or be on a host that this server cannot reach
        return f"\nThe log of {job.name} could not be read. {error}"
    return log and f"\nThe log of {job.name} ends:\n{ending(log, LOG_LENGTH)}"
