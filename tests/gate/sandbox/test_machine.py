import configparser
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from gate.sandbox.machine import machine_settings


@pytest.fixture
def home(tmp_path, monkeypatch, settings):
    for name in set(os.environ) - {"PATH"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    settings.HOME = tmp_path / "srv/data"
    settings.HOME.mkdir(parents=True)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def save(path, text=""):
    """As an editor on Windows would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return path


def inside(folder, *command):
    machine = machine_settings()
    assert "hush" not in repr(machine)
    for name, text in machine.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    variables = {**machine.variables, "HOME": str(folder), "PATH": os.environ["PATH"]}
    return subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("PIP_INDEX_URL", "https://me:hush@a.test:8443/simple", "https://a.test:8443/simple"),
        ("PIP_INDEX_URL", "https://me:hu@sh/hush@a.test/simple?token=hush", "https://a.test/simple"),
        ("PIP_EXTRA_INDEX_URL", "https://hush@a.test/ /gone https://b.test/", "https://a.test/ https://b.test/"),
        ("UV_INDEX", "ours=https://me:hush@a.test/simple", "ours=https://a.test/simple"),
        ("npm_config_registry", "http://a.test:81/npm/@team/", "http://a.test:81/npm/@team/"),
        ("GOPROXY", "https://me:hush@a.test|me:hush@b.test,direct", "https://a.test|b.test,direct"),
        ("CARGO_REGISTRIES_OURS_INDEX", "sparse+https://me:hush@a.test/", "sparse+https://a.test/"),
        ("COREPACK_INTEGRITY_KEYS", "", ""),
        *((name, "hush", None) for name in ("COREPACK_NPM_TOKEN", "UV_INDEX_OURS_PASSWORD", "PIP_CLIENT_CERT")),
        *((name, "hush", None) for name in ("CARGO_REGISTRIES_OURS_TOKEN", "npm_config__authToken", "HTTPS_PROXY")),
    ],
)
def test_variables_pass_without_credentials(home, monkeypatch, name, given, kept):
    monkeypatch.setenv(name, given)
    assert machine_settings().variables.get(name) == kept


def test_the_trust_store_is_readable_and_nothing_around_it(home, tmp_path, monkeypatch):
    bundle, folder = save(home / "ca.pem", "CERTIFICATE"), save(tmp_path / "certs/a.0").parent
    (tmp_path / "link").symlink_to(bundle)
    (tmp_path / "to-home").symlink_to(home)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "link"))
    monkeypatch.setenv("SSL_CERT_DIR", f"{home}:{folder}:/:/proc/self:{tmp_path}/to-home:{tmp_path}/srv")
    monkeypatch.setenv("CURL_CA_BUNDLE", str(save(home / "both.pem", "-----BEGIN PRIVATE KEY-----")))
    monkeypatch.setenv("PIP_CONSTRAINT", str(save(home / "pins.txt", "-i https://me:hush@a.test/")))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(save(tmp_path / "srv/data/key")))
    machine = machine_settings()
    assert machine.variables == {"SSL_CERT_FILE": str(bundle), "SSL_CERT_DIR": str(folder)}
    assert [path for path in machine.paths if path.is_relative_to(tmp_path)] == [folder, bundle]


def test_pip_has_its_settings_and_an_index_on_disk(home, tmp_path):
    mirror, pins = tmp_path / "a mirror", save(tmp_path / "pins.txt", "six<2")
    save(mirror / "simple/six/index.html", '<a href="../../files/ab/six.whl">')
    save(mirror / "files/ab/six.whl")
    save(mirror / "logs/today")
    save(tmp_path / "system/pip/pip.conf", f"[global]\nindex-url = https://old.test/\nconstraint = {pins}\n")
    save(home / ".pip/pip.conf", "broken")
    extra = f"extra-index-url =\n  {(mirror / 'simple').as_uri()}\n  https://me:hush%21@b.test/\n"
    save(
        home / ".config/pip/pip.conf",
        f"[global]\nindex_url = https://me:hush@a.test/\nproxy = hush\n[install]\n{extra}",
    )
    machine, config = machine_settings(), configparser.RawConfigParser()
    config.read_string(machine.files[".config/pip/pip.conf"])
    assert config["install"]["extra-index-url"].split() == [(mirror / "simple").as_uri(), "https://b.test/"]
    ours = [path for path in machine.paths if path.is_relative_to(tmp_path)]
    assert ours == [mirror / "files", mirror / "simple", pins]
    listed = inside(tmp_path / "inside", sys.executable, "-m", "pip", "config", "list")
    assert "global.index-url='https://a.test/'" in listed
    assert f"global.constraint='{pins}'" in listed


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_has_its_registries(home, tmp_path, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "hush")
    monkeypatch.setenv("MIRROR", "https://me:hush@a.test")
    lines = ["registry = ${MIRROR}/npm/ ; ours", '@team:registry="https://me:${NPM_TOKEN}@b.test/"', "_auth=hush"]
    lines += [
        "//b.test/:_authToken=hush",
        "key=hush",
        "@other:registry=https://c.test/${NPM_TOKEN}/",
        "; registry=hush",
    ]
    save(home / ".npmrc", "\n".join(lines))
    listed = inside(tmp_path / "inside", "npm", "config", "get", "registry", "@team:registry", "@other:registry")
    assert listed.split() == [
        "registry=https://a.test/npm/",
        "@team:registry=https://b.test/",
        "@other:registry=undefined",
    ]


def test_uv_yarn_go_and_cargo_have_theirs(home):
    url = "https://me:hush@a.test/"
    uv = f'native-tls = true\npublish-token = "hush"\n[[index]]\nurl = "{url}"\n[[index]]\nname = "x"\nurl = "/gone"'
    save(home / ".config/uv/uv.toml", uv)
    save(home / ".yarnrc", f'"@team:registry" "{url}"\n_authToken "hush"\nstrict-ssl false\n')
    save(home / ".yarnrc.yml", f"npmScopes:\n  team:\n    npmRegistryServer: {url}\n    npmAuthToken: hush\n")
    save(home / ".config/go/env", f"GOPROXY={url},direct\nGOAUTH=hush\n")
    cargo = f'[source.crates-io]\nreplace-with = "a"\n[source.a]\nregistry = "sparse+{url}"\n[registry]\ntoken = "hush"'
    save(home / ".cargo/config.toml", cargo)
    machine = machine_settings()
    assert "hush" not in repr(machine)
    assert tomllib.loads(machine.files[".config/uv/uv.toml"])["index"] == [{"url": "https://a.test/"}]
    assert machine.files[".yarnrc"] == '"@team:registry" "https://a.test/"\n"strict-ssl" false\n'
    assert yaml.safe_load(machine.files[".yarnrc.yml"])["npmScopes"] == {
        "team": {"npmRegistryServer": "https://a.test/"}
    }
    assert machine.variables == {"GOPROXY": "https://a.test/,direct"}
    sources = {"crates-io": {"replace-with": "a"}, "a": {"registry": "sparse+https://a.test/"}}
    assert tomllib.loads(machine.files[".cargo/config.toml"]) == {"source": sources}


def test_broken_files_are_passed_over(home):
    save(home / ".cargo/config.toml", "[source")
    save(home / ".yarnrc.yml", "just words")
    (home / ".yarnrc").write_bytes(b"\xff\xfe\0")
    (home / ".npmrc").mkdir()
    assert not {".cargo/config.toml", ".yarnrc.yml", ".yarnrc"} & set(machine_settings().files)
    assert machine_settings() is machine_settings()
