from dataclasses import replace

import pytest

from cybernetics.errors import Invalid
from relay.forges.address import Address

GITHUB = Address("https://github.com/o/n.git", "o/n", "", "github", "https://api.github.com")
GITLAB = Address("https://gitlab.com/g/s/n.git", "g/s/n", "", "gitlab", "https://gitlab.com/api/v4")
GITEA = Address("http://git.test:3000/sub/o/n.git", "o/n", "", "gitea", "http://git.test:3000/sub/api/v1")
PASTED = {
    " https://GitHub.com/o/n/ \n": GITHUB,
    "https://www.github.com/o/n.git": GITHUB,
    "github.com/o/n?tab=readme#top": GITHUB,
    "git@github.com:o/n.git": GITHUB,
    "ssh://git@github.com:22/o/n": GITHUB,
    "https://github.com/o/n/pull/3/files": GITHUB,
    "https://github.com/o/n/actions": GITHUB,
    "https://github.com/o/n/tree/release/1%2B": replace(GITHUB, branch="release/1+"),
    "https://github.com/o/n/tree/src/branch/x": replace(GITHUB, branch="src/branch/x"),
    "git@gitlab.com:g/s/n.git": GITLAB,
    "https://gitlab.com/g/s/n/-/merge_requests/1": GITLAB,
    "https://gitlab.com/g/s/n/-/tree/dev?ref_type=heads": replace(GITLAB, branch="dev"),
    "https://gitlab.com/g/s/issues": replace(GITLAB, url="https://gitlab.com/g/s/issues.git", project="g/s/issues"),
    "http://git.test:3000/sub/o/n/src/branch/dev": replace(GITEA, branch="dev"),
    "https://git.test/o/n/tree/dev": Address("https://git.test/o/n", "o/n", "dev"),
    "https://git.test/plain.git": Address("https://git.test/plain.git", "plain"),
}


def test_an_address_is_read_as_people_paste_it():
    assert {pasted: Address.parse(pasted) for pasted in PASTED} == PASTED
    for address in PASTED.values():
        assert Address.parse(address.url, address.forge, address.api_url) == replace(address, branch="")
    assert Address.parse("https://git.test/o/n", "github").api_url == "https://git.test/api/v3"
    assert Address.parse("https://git.test/sub/g/n", "gitlab", "https://git.test/sub/api/v4/").project == "g/n"


def test_a_refusal_names_the_mend_and_never_a_password():
    for pasted, words in {
        "https://me:hunter2@github.com/o/n": "give the token by itself",
        "https://me:hunter2/x@github.com/o/n": "http or https",
        "ssh://me:hunter2@github.com/o/n": "give the token by itself",
        "https://github.com/o": "owner/name",
        "https://github.com/o/..": "owner/name",
        "https://github.com/o/%2e%2E": "owner/name",
        "https://git.test/a b/c": "owner/name",
        "https://git.test/o/" + "n" * 500: "at most 500",
        "https://[/o/n": "http or https",
        "https://999.1.1.1/o/n": "http or https",
        "file:///o/n": "http or https",
        "": "http or https",
    }.items():
        with pytest.raises(Invalid, match=words) as raised:
            Address.parse(pasted)
        assert "hunter2" not in str(raised.value)
