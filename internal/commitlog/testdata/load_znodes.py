"""Creates the persistent znodes of a reference cluster: load_znodes.py CONNECT ZNODES_JSON"""

import json
import sys

from kazoo.client import KazooClient


def load(connect: str, path: str) -> None:
    with open(path, encoding="utf-8") as file:
        nodes = json.load(file)
    client = KazooClient(connect, timeout=30)
    client.start(timeout=30)
    for node in nodes:
        if not node["ephemeral"] and node["path"] != "/":
            data = None if node["data"] is None else node["data"].encode()
            client.create(node["path"], data, makepath=True)
    client.stop()


if __name__ == "__main__":
    load(sys.argv[1], sys.argv[2])
