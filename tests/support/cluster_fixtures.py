"""Real clusters on test hosts. They take a minute to make, so one set serves a whole module."""

import os

import pytest

from support import cluster, cluster_kubernetes
from support.cluster_site import GATEWAY_IMAGE, Site
from support.needs import missing, program


@pytest.fixture(scope="module")
def site(base_image):
    """A swarm of one node, and an image registry."""
    if os.geteuid():
        missing("root, to make network namespaces")
    for name in (*cluster.PROGRAMS, "mmdebstrap"):
        program(name)
    with cluster.network() as hosts:
        yield Site.open(hosts, base_image)


@pytest.fixture(scope="module")
def kubernetes(site):
    for name in cluster_kubernetes.PROGRAMS:
        program(name)
    return cluster_kubernetes.Kubernetes(site.hosts, site.manager, GATEWAY_IMAGE)
