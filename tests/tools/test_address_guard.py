"""Addresses that are not ours appear only as arguments of pure checks."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.tools import ToolError
from coterie.tools.web.client import guarded_session
from coterie.tools.web.guard import AddressGuard, Refused, is_public
from coterie.tools.web.urls import web_url
from tests.support.sites import redirect, serving

PRIVATE = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.10.10 172.16.0.1 192.0.0.9 192.168.1.1
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "2606:4700::1"])
def test_public(address):
    assert is_public(ip_address(address))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address: IPv4Address):
    sixtofour = IPv6Address(b"\x20\x02" + address.packed + bytes(10))
    for wrapped in (ip_address(f"::ffff:{address}"), ip_address(f"64:ff9b::{address}"), sixtofour):
        assert is_public(wrapped) == is_public(address)


@pytest.mark.parametrize(
    ("entry", "host", "port", "address", "expected"),
    [
        ("dev.test", "DEV.test.", 80, "10.0.0.5", True),
        ("dev.test", "evil.dev.test", 80, "10.0.0.5", False),
        ("dev.test:3000", "dev.test", 3000, "10.0.0.5", True),
        ("dev.test:3000", "dev.test", 22, "10.0.0.5", False),
        ("10.0.0.5", "dev.test", 22, "10.0.0.5", True),
        ("10.0.0.5:80", "dev.test", 80, "::ffff:10.0.0.5", True),
        ("10.0.0.0/24", "dev.test", 80, "10.0.0.5", True),
        ("10.0.0.0/24", "dev.test", 80, "10.0.1.5", False),
        ("::1", "::1", 80, "::1", True),
        ("[::1]:80", "::1", 80, "::1", True),
        ("[::1]:80", "::1", 81, "::1", False),
        ("10.0.0.5/99", "10.0.0.5", 80, "10.0.0.5", False),
        ("dev.test:http", "dev.test", 80, "10.0.0.5", False),
        ("", "", 80, "10.0.0.5", False),
    ],
)
def test_allow_private(entry, host, port, address, expected):
    assert AddressGuard([entry]).allows(host, port, address) is expected


async def test_only_the_public_addresses_of_a_name_are_handed_back():
    async def lookup(host, port):
        return ["10.0.0.5", "93.184.216.34"]

    assert await AddressGuard(lookup=lookup).resolve("mixed.test", 80) == ["93.184.216.34"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "127.1"])
async def test_every_spelling_of_our_server_is_refused(host):
    async with serving() as site, guarded_session(AddressGuard()) as session:
        with pytest.raises(Refused, match=r"network\.allow_private"):
            await session.get(f"http://{host}:{site.port}/")
        with pytest.raises(Refused):
            await AddressGuard().connect(host, site.port)
        assert site.seen == []


async def test_a_name_is_resolved_once_and_redirects_are_checked():
    lookups = []

    async def lookup(host, port):
        lookups.append(host)
        return ["127.0.0.1"]

    async with serving() as inner, serving({"/": redirect(inner.url())}) as outer:
        async with guarded_session(AddressGuard([outer.address], lookup)) as session:
            with pytest.raises(Refused):
                await session.get(f"http://site.test:{outer.port}/")
        assert (lookups, outer.seen, inner.seen) == (["site.test"], ["/"], [])


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/hostname",
        "javascript:alert(1)",
        "view-source:http://a.test",
        "http://a.test\\@b.test/",
        "http://user:secret@a.test/",
        "http://a%2etest/",
        "http://a.test:port/",
        "http://",
        "",
    ],
)
def test_urls_that_are_not_plainly_web_addresses(url):
    with pytest.raises(ToolError):
        web_url(url)


def test_a_missing_scheme_is_https():
    assert web_url(" a.test/x ") == "https://a.test/x"
    assert web_url("a.test:8443/x") == "https://a.test:8443/x"
