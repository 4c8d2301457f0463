import json
from ipaddress import IPv4Network
from pathlib import Path

import pytest

from lab import servers
from lab.network import RANGES, Network
from lab.system import LabError, call, wait_until


def reaches(source, target, *options):
    return source.run("ping", "-c", "1", "-W", "0.5", *options, target.address).returncode == 0


def links(namespace):
    return json.loads(call("ip", "-netns", namespace, "-json", "link"))


def test_every_link_and_route_stays_inside_the_network(network):
    router = network.host("10.0.0.1")
    hosts = [router, network.host("203.0.113.1", 3), network.host("10.0.1.1", behind=router)]
    switch = router.namespace.rsplit("-", 1)[0]
    own = {switch, *(host.namespace for host in hosts)}

    for namespace in own:
        names = {
            entry["nsid"]: entry.get("name")
            for entry in json.loads(call("ip", "-netns", namespace, "-json", "netns", "list-id"))
        }
        cables = [link for link in links(namespace) if link["ifname"].startswith(("eth", "port"))]
        assert cables
        assert {names[cable["link_netnsid"]] for cable in cables} <= own
        assert all(
            link in cables or link["ifname"] in ("lo", "switch")
            for link in links(namespace)
            if "UP" in link["flags"]
        )
        for route in json.loads(call("ip", "-netns", namespace, "-json", "route")):
            assert any(IPv4Network(route["dst"]).subnet_of(IPv4Network(block)) for block in RANGES)


def test_two_networks_do_not_hear_each_other(network):
    here, neighbour = network.host("10.0.0.1"), network.host("10.0.0.2")
    with Network() as other:
        assert not reaches(here, other.host("10.0.0.3"))
    assert reaches(here, neighbour)


def test_routers_forward_and_count_hops(network):
    client, first = network.host("10.0.0.1"), network.host("10.0.0.2")
    far = network.host("10.0.2.1", behind=network.host("10.0.1.1", behind=first))
    assert reaches(client, far, "-t", "3")
    assert not reaches(client, far, "-t", "2")


def test_dropping_silences_only_the_chosen_addresses(network):
    client, pair = network.host("10.0.0.1"), network.host("10.0.1.1", 2)
    pair.part(1).drop()
    assert [reaches(client, host) for host in pair.each()] == [True, False]


@pytest.mark.parametrize(("address", "reason"), [("192.0.2.1", "outside"), ("10.0.0.2", "another host")])
def test_foreign_and_taken_addresses_are_refused(network, address, reason):
    network.host("10.0.0.1", 2)
    with pytest.raises(LabError, match=reason):
        network.host(address)


def test_a_failure_leaves_no_process_namespace_or_file(privileged):
    with pytest.raises(ZeroDivisionError), Network() as network:
        host = network.host("10.0.0.1")
        servers.application(host)
        processes = [
            Path("/proc", pid, "ns/net") for pid in call("ip", "netns", "pids", host.namespace).split()
        ]
        raise ZeroDivisionError

    assert processes
    assert wait_until(lambda: not any(process.exists() for process in processes), 5)
    assert host.namespace.rsplit("-", 1)[0] not in call("ip", "netns")
    assert not host.scratch.exists()
