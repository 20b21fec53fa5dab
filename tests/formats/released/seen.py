# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""Keeps what the plug-ins saw in Harvest's own process."""

from collections import defaultdict
from operator import attrgetter

SEEN = defaultdict(list)


def read(record, names):
    """The named attributes of a record. A missing one is an error."""
    return {name: attrgetter(name)(record) for name in names.split()}


def see(what, record, names):
    SEEN[what].append(read(record, names))
