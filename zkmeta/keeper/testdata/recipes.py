"""Runs kazoo's calls and recipes against the server in argv[1], and prints what it sees."""

import queue
import sys

from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.protocol.states import WatchedEvent
from kazoo.security import make_digest_acl

PATIENCE = 60


def connect() -> KazooClient:
    client = KazooClient(sys.argv[1], timeout=PATIENCE)
    client.start(PATIENCE)
    return client


def main() -> None:
    first, second = connect(), connect()
    path, stat = first.create("/kazoo/n-", b"one", sequence=True, makepath=True, include_data=True)
    print("create2", path, stat.dataLength)

    events: queue.Queue[WatchedEvent] = queue.Queue()
    second.sync(path)
    second.get(path, watch=events.put)
    first.set(path, b"two", version=0)
    print("watch", events.get(timeout=PATIENCE).type, second.get(path)[0].decode())

    transaction = first.transaction()
    transaction.create("/kazoo/undone")
    transaction.check(path, 0)
    print("multi", *(type(result).__name__ for result in transaction.commit()), first.exists("/kazoo/undone"))

    first.add_auth("digest", "ann:secret")
    first.create("/kazoo/secret", acl=[make_digest_acl("ann", "secret", all=True)])
    second.sync("/kazoo")
    try:
        second.get("/kazoo/secret")
    except NoAuthError:
        print("acl refused")

    lock = second.Lock("/kazoo/lock")
    print("lock", first.Lock("/kazoo/lock").acquire(), lock.acquire(blocking=False), end=" ")
    first.stop()
    print(lock.acquire(timeout=PATIENCE))
    second.stop()


main()
