"""The Chinese catalogue is complete and current. `make messages` brings it up to date."""

import gettext
import io
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from django.core.management import call_command
from django.test import override_settings

from tests.pages.scene import build_scene

ROOT = Path(__file__).parents[1]
SOURCES = ("cybernetics", "gate", "goals", "relay", "templates")
PO = ROOT / "cybernetics/locale/zh_Hans/LC_MESSAGES/django.po"
MO = PO.with_suffix(".mo")
PLACEHOLDER_OR_TAG = re.compile(r"%\(\w+\)\w|%[s%]|\{\w*\}|</?(?:a|code)\b[^>]*>")

needs_gettext = pytest.mark.skipif(not shutil.which("xgettext"), reason="GNU gettext is not installed.")


def run(*command, given=None):
    done = subprocess.run(command, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def read(compiled):
    """Each message's translation. A plural goes by its singular, since Chinese has one form."""
    catalogue = gettext.GNUTranslations(io.BytesIO(compiled))._catalog
    return {key[0] if isinstance(key, tuple) else key: text for key, text in catalogue.items() if key}


@pytest.fixture(scope="module")
def in_the_code(tmp_path_factory):
    """Extracted from a copy, since makemessages writes files beside the templates."""
    copy = tmp_path_factory.mktemp("sources")
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "locale", "prompts"))
    with chdir(copy), override_settings(LOCALE_PATHS=[copy / "locale"]):
        call_command("makemessages", locale=["zh_Hans"], verbosity=0)
    in_english = run("msgen", copy / "locale/zh_Hans/LC_MESSAGES/django.po")
    return set(read(run("msgfmt", "--use-fuzzy", "--output-file=-", "-", given=in_english)))


@needs_gettext
def test_every_message_in_the_code_is_translated(in_the_code):
    assert in_the_code - set(read(MO.read_bytes())) == set()


@needs_gettext
def test_no_translation_outlives_its_message(in_the_code):
    assert set(read(MO.read_bytes())) - in_the_code == set()


@needs_gettext
@pytest.mark.parametrize("kind", ["--untranslated", "--only-fuzzy", "--only-obsolete"])
def test_no_entry_is_unfinished(kind):
    assert run("msgattrib", kind, PO).decode() == ""


@needs_gettext
def test_the_compiled_catalogue_equals_its_source():
    assert read(MO.read_bytes()) == read(run("msgfmt", "--check-format", "--output-file=-", PO))


def test_a_translation_keeps_its_placeholders_and_tags():
    changed = {
        message: text
        for message, text in read(MO.read_bytes()).items()
        if sorted(PLACEHOLDER_OR_TAG.findall(message)) != sorted(PLACEHOLDER_OR_TAG.findall(text))
    }
    assert changed == {}


@pytest.mark.parametrize(("asked_for", "inbox"), [("zh-CN", "收件箱"), ("en-GB", "Inbox"), ("fr", "Inbox")])
def test_a_page_follows_the_language_of_the_browser(team, asked_for, inbox):
    assert inbox in team.member.web.get("/inbox/", headers={"Accept-Language": asked_for}).text


def test_names_that_are_stored_in_english_are_shown_in_chinese(team, board, model, work):
    scene = build_scene(board, team, model, work)
    page = team.member.web.get("/inbox/", headers={"Accept-Language": "zh-CN"}).text
    assert (scene.approval.agent, board.proposals.get().cause) == ("task agent", "It changes the objective.")
    for shown in ("需要审批：任务智能体", "它更改了预期结果。", "<dt>预期结果</dt>"):
        assert shown in page


@pytest.mark.parametrize(
    ("person", "address", "cause"),
    [("member", "/admin/", "只有组织的管理员"), ("admin", "/admin/goals/goal/add/", "你无权执行此操作。")],
)
def test_django_admin_refuses_in_chinese(team, person, address, cause):
    response = getattr(team, person).web.get(address, headers={"Accept-Language": "zh-CN"}, follow=True)
    assert response.status_code == 403
    assert cause in response.text


def test_the_controllers_fixed_sentences_are_shown_in_chinese(team, member):
    page = team.member.web.get(f"/goals/{member.run()['goalId']}/", headers={"Accept-Language": "zh-CN"}).text
    assert ("经测量已达成。" in page, "Measured as met" in page, "neither gaps nor leads" in page) == (
        True,
        False,
        False,
    )
