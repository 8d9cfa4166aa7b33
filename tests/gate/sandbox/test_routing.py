import threading

import pytest

from gate.sandbox import Access, Backend, lasting
from tests.gate.sandbox.fixtures import make_host, put


def test_a_listed_host_is_reached_through_the_proxy_and_only_so(bubblewrap, address):
    site = bubblewrap.site(hosts=(address,))
    assert (
        bubblewrap.run(f"curl -s {address}/page; curl -s --proxytunnel {address}/page", site).output == "served\n" * 2
    )
    assert bubblewrap.run(f"curl -s --noproxy '*' {address}/page", site).exit_code == 7


def test_a_granted_host_is_reached_by_that_call_alone(bubblewrap, address):
    command = f"curl -sf --noproxy '' {address}/page"
    with lasting(bubblewrap.site()) as site:
        assert bubblewrap.run(command, site).refused_hosts == (address,)
        assert bubblewrap.run(command, site, access=Access(hosts=(address,))).output == "served\n"
        assert bubblewrap.run(command, site).refused_hosts == (address,)


def test_the_set_up_reaches_hosts_that_are_not_listed(bubblewrap, address, monkeypatch):
    site, command = bubblewrap.site(public_hosts=True), f"curl -sf --noproxy '' {address}/page"
    assert bubblewrap.run(command, site).output == "served\n"
    monkeypatch.delenv("CYBERNETICS_PRIVATE_HOSTS")
    assert "is a private address" in bubblewrap.run(command, site).output


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
def test_a_granted_network_leads_through_the_proxy_and_not_to_this_machine(bubblewrap, address, monkeypatch, tunnel):
    stored_grant, command = Access.from_json({"network": True}), f"curl -sf {tunnel} --noproxy '' {address}/page"
    assert bubblewrap.run(command, access=stored_grant).output == "served\n"  # the operator opened it
    monkeypatch.delenv("CYBERNETICS_PRIVATE_HOSTS")
    assert bubblewrap.run(command, access=stored_grant).output.startswith(f"[Refused: {address} is a private address")
    assert bubblewrap.run(f"curl -s --noproxy '*' {address}/page", access=stored_grant).exit_code == 7
    assert bubblewrap.run(f"curl -s {address}/page", bubblewrap.site(network=True)).output == "served\n"


def test_landlock_refuses_a_granted_network_since_it_cannot_keep_it_public(tmp_path):
    host = make_host(tmp_path, Backend.LANDLOCK)
    assert "install bubblewrap" in host.run("touch made", access=Access(network=True)).start_error
    assert not (host.workspace / "made").exists()


def test_refused_hosts_are_named_and_passed_on_by_the_calling_thread(bubblewrap):
    heard = []
    site = bubblewrap.site(on_refused_hosts=lambda hosts: heard.append((hosts, threading.current_thread())))
    result = bubblewrap.run("curl -s http://a.invalid https://a.invalid https://b.invalid:8443", site)
    assert heard == [(["a.invalid", "b.invalid:8443"], threading.current_thread())]
    assert "[Refused: b.invalid:8443 is not among the hosts" in result.output


@pytest.mark.parametrize("backend", [Backend.LANDLOCK, Backend.NONE])
def test_a_list_that_cannot_be_enforced_refuses_the_command(tmp_path, backend):
    host, hosts = make_host(tmp_path, backend), ("example.com",)
    for site, access in [({"hosts": hosts}, None), ({"public_hosts": True}, None), ({}, Access(hosts=hosts))]:
        assert "install bubblewrap" in host.run("touch made", host.site(**site), access=access).start_error
    assert not (host.workspace / "made").exists()
    assert host.run("true", host.site(hosts=hosts, network=True)).exit_code == 0


def test_the_machines_settings_hold_inside_without_credentials(host, monkeypatch):
    put(host.home / ".npmrc", "registry=https://user:word@packages.invalid/\n")
    monkeypatch.setenv("HOME", str(host.home))
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(host.home / ".npmrc"))
    monkeypatch.setenv("SSL_CERT_FILE", str(put(host.home / "trusted.pem", "certificate\n")))
    monkeypatch.setenv("https_proxy", "http://user:word@proxy.invalid:3128")
    result = host.run("cat $SSL_CERT_FILE; grep ^registry ~/.npmrc; echo $HTTPS_PROXY", host.site(network=True))
    assert result.output == "certificate\nregistry=https://packages.invalid/\nhttp://proxy.invalid:3128\n"
