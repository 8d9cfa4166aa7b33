"""Each folder here is what one release stored and served. None of them is ever changed."""

import copy
import gzip
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.release.capture import PROVIDER_KEY, SECRET_KEY
from tests.release.compatibility import breaks
from tests.support.installation import Installation, eventually
from tests.support.scripts import ScriptedModel
from tests.support.services import Postgres, program
from tests.support.team import Api

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/openapi.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def as_far_as(kept, now):
    """`now` without the keys that later releases have added."""
    if isinstance(kept, dict) and isinstance(now, dict):
        return {key: as_far_as(kept[key], now[key]) for key in kept if key in now}
    if isinstance(kept, list) and isinstance(now, list) and len(kept) == len(now):
        return [as_far_as(*pair) for pair in zip(kept, now, strict=True)]
    return now


@each_release
def test_nothing_is_removed_from_the_api_or_narrowed(release, database):
    now = Api("").get("/openapi.json").json()
    assert list(breaks(json.loads((release / "openapi.json").read_text()), now)) == []


@pytest.mark.parametrize(
    "narrow",
    [
        lambda spec, schemas: spec["paths"].pop("/api/v1/boards"),
        lambda spec, schemas: schemas["GoalDetail"]["properties"].pop("title"),
        lambda spec, schemas: schemas["GoalDetail"]["required"].remove("title"),
        lambda spec, schemas: schemas["ToolArguments"]["properties"]["action"]["enum"].remove("list"),
        lambda spec, schemas: schemas["NewBoard"]["required"].append("workspace"),
        lambda spec, schemas: schemas["NewBoard"]["properties"]["title"].update(maxLength=5),
        lambda spec, schemas: schemas["NewBoard"]["properties"]["workspace"]["anyOf"].pop(),
    ],
)
def test_a_narrowing_would_be_found(narrow):
    old = json.loads((RELEASES[0] / "openapi.json").read_text())
    new = copy.deepcopy(old)
    narrow(new, new["components"]["schemas"])
    assert list(breaks(old, new))


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def opened(request, release, tmp_path, monkeypatch):
    """What the release stored, upgraded as the manual says."""
    for name in ("TEST_DATABASE_URL", "TEST_REDIS_URL"):
        monkeypatch.delenv(name, raising=False)
    with ExitStack() as stack:
        server = stack.enter_context(Postgres(durable=False)) if request.param == "PostgreSQL" else None
        opened = stack.enter_context(Installation(tmp_path, stack.enter_context(ScriptedModel())))
        opened.variables["CYBERNETICS_SECRET_KEY"] = SECRET_KEY
        opened.home.mkdir()
        subprocess.run(["tar", "-xzf", release / "files.tar.gz", "-C", opened.home], check=True)
        if server:
            dump = gzip.decompress((release / "postgresql.sql.gz").read_bytes())
            psql = [program("psql"), "--no-psqlrc", "--set", "ON_ERROR_STOP=1", server.url]
            subprocess.run(psql, input=dump, stdout=subprocess.DEVNULL, check=True)
            opened.variables["DATABASE_URL"] = server.url
            opened.command("migrate")
        else:
            stored = gzip.decompress((release / "cybernetics.sqlite3.gz").read_bytes())
            (opened.home / "cybernetics.sqlite3").write_bytes(stored)
        yield opened


@each_release
@pytest.mark.processes
def test_what_it_stored_opens_whole_and_its_open_round_goes_on(release, opened):
    kept = json.loads((release / "replies.json").read_text())
    assert "are whole" in opened.command("audit", "verify").stdout
    # Else the request that waited when the fixture was made would have expired since.
    script = "Approval.objects.update(expires_at='2999-01-01T00:00Z'); print(Provider.objects.get().api_key)"
    imports = "from cybernetics.models import Provider; from relay.models import Approval; "
    assert opened.command("shell", "-v0", "-c", imports + script).stdout.strip() == PROVIDER_KEY
    opened.serve()
    with opened.api(kept["token"]) as api:
        approvals = kept["replies"][f"{kept['board']}/approvals"]["items"]
        approvals[0]["expiresAt"] = "2999-01-01T00:00:00Z"
        now = {path: as_far_as(reply, api.get(path).json()) for path, reply in kept["replies"].items()}
        assert now == kept["replies"]

        found = api.get("/orgs/team/events", params={"q": "more >> notes"}).json()["items"]
        assert [each["type"] for each in found] == ["approval.moved", "approval.requested"]

        api.post(f"/approvals/{approvals[0]['id']}", json={"decision": "allow"}).raise_for_status()
        eventually(lambda: not api.get(f"/goals/{kept['waiting']}").json()["running"])
        assert api.get(f"/goals/{kept['waiting']}").json()["status"] == "met"
        assert " Notes\n+more\n" in api.get(f"/goals/{kept['waiting']}/patch").text
        assert api.get(f"/goals/{kept['waiting']}/evidence").status_code == 200
