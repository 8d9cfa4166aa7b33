"""Which values in a workspace count as secrets, and masking text that comes in chunks."""

import os

import pytest

from cybernetics.masking import Masker, StreamMasker
from gate.tools.text import as_shown
from gate.workspace_secrets import dotenv_secrets, secrets_in
from tests.support.driving import put


@pytest.mark.parametrize(
    ("line", "secrets"),
    [
        ("OPENAI_API_KEY=sk-12345\r\n", {"sk-12345"}),
        ("export githubToken = 'with # in it'", {"with # in it"}),
        ("DB_PASS=hunter2 # the old one", {"hunter2"}),
        ('PRIVATE_KEY="first 1\\nsecond"', {"first 1\\nsecond", "first 1\nsecond"}),
        ('JWT_SECRET="first 1\nsecond"\nA=1', {"first 1\nsecond"}),
        ("DATABASE_URL=postgres://me:p%40ss-word@db/app", {"p%40ss-word", "p@ss-word"}),
        ("DB_PASSWORD=postgres\nMAX_TOKENS=100000\nAPI_KEY=\nTOKEN=${OTHER_TOKEN}\nKEY=[masked]", set()),
        ("AUTH_URL=http://localhost:3000\nKEY_FILE=certs/key.pem\nAUTHOR=Some One\nKEYBOARD=en-US.intl", set()),
    ],
)
def test_secret_looking_values(line, secrets):
    assert secrets_in(line) == secrets


def test_only_private_dotenv_files_of_the_workspace_count(tmp_path):
    names = ".env .envrc a/b/.env.local closed/prod.env .env.own .env.example notes node_modules/.env ../outside"
    workspace = tmp_path / "workspace"
    put(workspace, {name: f"KEY=1 in {name}" for name in names.split()})
    rules = {".gitignore": "/.env*\n!.env.example\n!.env.test\nclosed/\nnotes\nnode_modules", "a/.gitignore": "*.local"}
    put(workspace, rules | {".git/info/exclude": "own.env", "own.env": "KEY=1 in own.env"})
    (workspace / ".env.link").symlink_to(tmp_path / "outside")
    os.mkfifo(workspace / ".env.pipe")
    ignored = {".env", ".envrc", "a/b/.env.local", "closed/prod.env", ".env.own", "own.env"}
    assert dotenv_secrets(workspace) == {f"1 in {name}" for name in ignored}
    put(workspace, {".gitignore": "", ".git/info/exclude": ""})
    assert dotenv_secrets(workspace) == {"1 in .env", "1 in .envrc", "1 in a/b/.env.local"}


def test_a_stream_is_masked_as_the_whole_is_wherever_it_is_split():
    masker = Masker().also(["abc-123-abc", "abc-999", "the first long line\nthe second long line", "pässwörd"])
    data = "x abc-123-abc-123-abc abc-999abc-12 pässwörd the first long line\nthe second long line abc-1".encode()
    for size in range(1, len(data) + 1):
        stream = StreamMasker(masker)
        chunks = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]
        assert b"".join(chunks) + stream.feed(b"", last=True) == masker.clean(data)
    assert StreamMasker(masker).feed(b"listening\n") == b"listening\n"


def test_a_file_keeps_its_line_numbers_around_a_secret_of_several_lines(tmp_path):
    put(tmp_path, {"file": "one\nshort\nlines\nfour sho"})
    with (tmp_path / "file").open("rb") as file:
        assert as_shown(file, Masker().also(["short\nlines"])).read() == "one\n[masked]\n\nfour sho"
