import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from django.conf import settings
from django.core.management.base import CommandError
from django.db import Error, connection

from cybernetics import disk, home, llm
from cybernetics.config import Settings, settings_of
from cybernetics.errors import Refusal
from cybernetics.jobs.connections import connection_problem
from cybernetics.jobs.queue import app
from cybernetics.jobs.worker import live_workers
from cybernetics.management.base import ProductCommand
from cybernetics.models import Organisation, OutsideAgent
from cybernetics.providers import Catalogue
from gate.acp.trial import problems_with, what_was_found
from gate.git import remotes, running
from gate.models import Repository
from gate.sandbox import Backend, Caps, SandboxUnavailable, detect_backend, hosts_problem, problem_with
from gate.workspace import shell_refusal
from goals.models import AgentRun
from goals.repositories import upstream

INSTALL_BUBBLEWRAP = "Install the bubblewrap package, and allow unprivileged user namespaces."
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
ALLOW_IN_APPARMOR = (
    "AppArmor restricts user namespaces here, as Ubuntu does from 24.04, in containers too. Install bubblewrap, and on "
    "the host either give it an AppArmor profile that allows `userns` (see docs/running-a-server/sandbox.md), or run "
    "`sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warn", "fail"]
    subject: str
    text: str


class Command(ProductCommand):
    def prepare(self) -> None:
        """A database that is away or out of date is a finding here, not an error."""

    def handle(self, **options: Any) -> None:
        database = _database()
        usable = database.level == "ok"
        findings = [_disk(), database, _broker(), _workers(), _git(), _sandbox(usable), _caps()]
        if usable:
            catalogues = {each.slug: Catalogue(each.pk, settings_of(each.pk)) for each in Organisation.objects.all()}
            findings += [*_models(catalogues), *_agents(catalogues), *_repositories()]
        for finding in findings:
            self.stdout.write(f"{finding.level:<5} {finding.subject:<9} {finding.text}")
        if failed := sum(finding.level == "fail" for finding in findings):
            raise CommandError(f"{failed} to mend.")


def _disk() -> Finding:
    free, floor = disk.room_on(settings.HOME)
    text = f"{free // disk.MB:,} MB are free in {settings.HOME}."
    if free >= floor:
        return Finding("ok", "disk", text)
    mend = "Make room, as `cybernetics prune` does."
    return Finding("fail", "disk", f"{text} Under {floor // disk.MB:,} MB, commands that write are stopped. {mend}")


def _database() -> Finding:
    if problem := connection_problem():
        return Finding("fail", "database", problem)
    try:
        if not settings.DATABASE_URL:
            home.migrate()
        if home.needs_migration():
            return Finding("fail", "database", "It is not up to date. Run `cybernetics migrate`.")
    except Error as error:
        return Finding("fail", "database", f"{connection.settings_dict['NAME']}: {error}.")
    return Finding("ok", "database", f"{connection.display_name}, {connection.settings_dict['NAME']}")


def _broker() -> Finding:
    if not settings.REDIS_URL:
        return Finding("ok", "broker", "Embedded in `serve`.")
    try:
        with app.connection_for_write(connect_timeout=3) as broker:
            broker.ensure_connection(max_retries=0)
    except Exception as error:
        return Finding("fail", "broker", f"{error} Check REDIS_URL, and that Redis is running.")
    return Finding("ok", "broker", "Redis answers.")


def _workers() -> Finding:
    if workers := live_workers():
        return Finding("ok", "workers", ", ".join(workers))
    if settings.REDIS_URL:
        return Finding("fail", "workers", "None is running on this data directory. Start `cybernetics worker`.")
    return Finding("warn", "workers", "None is running. `cybernetics serve` has one; `cybernetics run` needs none.")


def _git() -> Finding:
    try:
        running.require()
    except running.GitError as error:
        return Finding("fail", "git", str(error))
    try:
        remotes.require_pinning()
    except running.GitError as error:
        return Finding("warn", "git", str(error))
    return Finding("ok", "git", "{}.{}, at {}".format(*running.version(), shutil.which("git")))


def _sandbox(database_usable: bool) -> Finding:
    restricted = APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"
    mend = ALLOW_IN_APPARMOR if restricted else INSTALL_BUBBLEWRAP
    problem = problem_with(Backend.BUBBLEWRAP)
    try:
        backend = detect_backend()
    except SandboxUnavailable as error:
        text = f"{error} Mend that, or unset CYBERNETICS_SANDBOX."
        return Finding("fail", "sandbox", f"{text} {mend}" if problem else text)
    if backend is Backend.BUBBLEWRAP:
        return Finding("ok", "sandbox", "bubblewrap")
    why = f"{problem} {mend}" if problem else "CYBERNETICS_SANDBOX chose it."
    if database_usable and (refusal := shell_refusal()):
        return Finding("fail", "sandbox", f"{refusal} {why}")
    if backend is Backend.NONE:
        text = f"None, so every command needs the operator's approval. {why} Or use the container."
    else:
        text = f"Landlock, which is weaker and serves one organisation. {why}"
    return Finding("warn", "sandbox", f"{text} {hosts_problem(backend)}")


def _caps() -> Finding:
    if not (caps := Caps.configured().describe()):
        advice = "None is set, so one command can exhaust the machine. See docs/running-a-server/sandbox.md."
        return Finding("warn", "caps", advice)
    if sys.platform != "linux":
        return Finding("warn", "caps", "They need Linux. Here only the size of one file is capped.")
    return Finding("ok", "caps", caps)


def _agents(catalogues: dict[str, Catalogue]) -> Iterator[Finding]:
    for agent in OutsideAgent.objects.all():
        problems = problems_with(agent, catalogues)
        for slug, problem in problems.items():
            # One that suits some organisation need not suit those that do not use it.
            needed = all(problems.values()) or catalogues[slug].settings.task_agent == agent.name
            level: Literal["ok", "warn", "fail"] = "ok" if not problem else "fail" if needed else "warn"
            yield Finding(level, "agents", f"{slug}: {problem or what_was_found(agent, catalogues[slug])}")


def _models(catalogues: dict[str, Catalogue]) -> Iterator[Finding]:
    listed: dict[llm.Endpoint, list[str] | llm.ModelError] = {}
    probed: dict[tuple[llm.Endpoint, str], str] = {}
    for slug, catalogue in (catalogues or {"server": Catalogue(0, Settings())}).items():
        if problem := catalogue.problem():
            yield Finding("fail", "models", f"{slug}: {problem}")
            continue
        for provider, model in sorted(set(map(catalogue.choice, AgentRun.Agent.values))):
            name, endpoint = f"{slug}: {provider}/{model}", catalogue.endpoints.get(provider)
            if endpoint and endpoint not in listed:
                try:
                    listed[endpoint] = llm.list_models(endpoint)
                except llm.ModelError as error:
                    listed[endpoint] = error
            if endpoint is None:
                yield Finding("fail", "models", f"{name}: there is no such provider. Add it in Django admin.")
            elif isinstance(names := listed[endpoint], llm.ModelError):
                explains_itself = isinstance(names, llm.ModelUnavailable) and names.trigger == "unknown-provider"
                advice = "" if explains_itself else " Check the provider's URL and key."
                yield Finding("fail", "models", f"{name}: {names}{advice}")
            elif names and model not in names:
                yield Finding("warn", "models", f"{name}: the provider answers, but does not list it. Check the name.")
            else:
                if (endpoint, model) not in probed:
                    probed[endpoint, model] = catalogue.context_problem(provider, model)
                problem = probed[endpoint, model]
                yield Finding("warn", "models", f"{name}: {problem}") if problem else Finding("ok", "models", name)


def _repositories() -> Iterator[Finding]:
    for repository in Repository.objects.filter(board__archived_at=None).select_related("organisation"):
        name = f"{repository.pk}: {repository.url}, {repository.branch}"
        try:
            lacks = upstream.test(repository)
        except (Refusal, running.GitError) as error:
            yield Finding("fail", "repository", f"{name}: {error}")
            continue
        if repository.forge and not settings.PUBLIC_URL:
            lacks.append("Set CYBERNETICS_URL, so that pull requests can link to their goals.")
        if problem := " ".join([*lacks, repository.problem]).strip():
            yield Finding("warn", "repository", f"{name}: {problem}")
        else:
            yield Finding("ok", "repository", name)
