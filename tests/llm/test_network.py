import socket

import pytest

from cybernetics import background, network
from tests.support.model_server import fail


@pytest.fixture(params=["sync", "async"])
def get(request):
    def synchronously(url, **options):
        with network.client(**options) as client:
            return client.get(url)

    async def asynchronously(url, **options):
        async with network.async_client(**options) as client:
            return await client.get(url)

    if request.param == "sync":
        return synchronously
    return lambda url, **options: background.wait_for(asynchronously(url, **options))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("::", "::1", "fe80::1", "fec0::1", "fd00::1", "ff02::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_private_addresses(address):
    assert not network.is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_public_addresses(address):
    assert network.is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_private_server_is_reached_only_when_allowed(server, get, host):
    url = f"http://{host}:{server.server_port}/v1/models"
    with pytest.raises(network.PrivateAddress, match=host):
        network.require_public(url)
    with pytest.raises(network.PrivateAddress, match=host):
        get(url, allow_private=False)
    assert not server.connections
    assert get(url, allow_private=True).status_code == 200


def test_the_connection_goes_to_the_address_that_was_checked(server, get, monkeypatch):
    resolve, asked = socket.getaddrinfo, []

    def to_loopback(host, *arguments, **options):
        asked.append(host)
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    monkeypatch.setattr(network, "is_public", lambda address: True)
    assert get(f"http://models.test:{server.server_port}/v1/models", allow_private=False).status_code == 200
    assert [host for host in asked if host != "127.0.0.1"] == ["models.test"]


def test_a_proxy_variable_does_not_lead_around_the_guard(server, get, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(network.PrivateAddress):
        get(f"{server.url}/models", allow_private=False)


def test_redirects_are_not_followed(server, get):
    server.models = fail(302, headers={"Location": "/v1/elsewhere"})
    assert get(f"{server.url}/models", allow_private=True).status_code == 302


@pytest.mark.parametrize("url", ["", "file:///tmp", "ssh://localhost", "http://", "http://[", "http://a\\@localhost"])
def test_only_http_urls_are_public(url):
    with pytest.raises(network.PrivateAddress, match="URL"):
        network.require_public(url)
