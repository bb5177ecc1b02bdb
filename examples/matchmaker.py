#!/usr/bin/env python3
"""A small matchmaker for `usher dev`: it seats one match, and gives back another.

Pass it the --endpoint and certificates that `usher dev` prints. It needs only Python.
"""

import argparse
import json
import socket
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from typing import Any

Json = dict[str, Any]

# The gRPC codes after which the same request should be sent again.
DEADLINE_EXCEEDED, ABORTED, UNAVAILABLE = 4, 10, 14
TRIES = 4

# Real players measure these against each region's pingAddresses.
LATENCIES = [{"eu": 25, "us": 110, "asia": 240}, {"eu": 85, "us": 30, "asia": 170}]


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Gateway:
    def __init__(self, endpoint: str, cacert: str, cert: str, key: str) -> None:
        tls = ssl.create_default_context(cafile=cacert)
        tls.load_cert_chain(cert, key)
        self.origin = f"https://{endpoint}"
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def call(self, path: str, body: Json | None, headers: dict[str, str]) -> Json:
        data = None if body is None else json.dumps(body).encode()
        headers = {"grpc-timeout": "60S", **headers}
        request = urllib.request.Request(self.origin + path, data, headers)
        try:
            with self.opener.open(request, timeout=65) as reply:
                answer: Json = json.load(reply)
                return answer
        except urllib.error.HTTPError as error:
            refusal = json.load(error)
            raise Refused(refusal["code"], refusal["message"]) from None
        except OSError as error:
            raise Refused(UNAVAILABLE, str(error)) from None

    def insist(self, path: str, body: Json | None = None, key: str = "") -> Json:
        """Repeats a call that got no verdict. The key makes that safe for an allocation."""
        headers = {"idempotency-key": key} if key else {}
        for tries in range(TRIES - 1):
            try:
                return self.call(path, body, headers)
            except Refused as refusal:
                if refusal.code not in (DEADLINE_EXCEEDED, ABORTED, UNAVAILABLE):
                    raise
            headers["usher-retry"] = "true"
            time.sleep(0.1 * 2**tries)
        return self.call(path, body, headers)


def allocate(gateway: Gateway, namespace: str, fleet: str) -> Json:
    match = str(uuid.uuid4())
    request = {
        "request": {
            "namespace": namespace,
            "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}],
            "metadata": {"labels": {"match": match}},
        },
        "players": [{"latencyMs": latencies} for latencies in LATENCIES],
        "maxLatencyMs": 120,
        "waitMs": 30_000,
        "acknowledgeMs": 10_000,
    }
    return gateway.insist("/v1/allocate", request, key=match)


def join(server: Json) -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as player:
        player.settimeout(30)
        player.sendto(b"hello", (server["address"], server["ports"][0]["port"]))
        return player.recv(1024).decode().strip()


def release(gateway: Gateway, allocation: Json) -> str:
    try:
        gateway.insist("/v1/release", {"releaseToken": allocation["releaseToken"]})
    except Refused as refusal:
        return f"kept: {refusal}"
    return f"released {allocation['server']['gameServerName']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--endpoint", "--cacert", "--cert", "--key"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--fleet", default="arena")
    args = parser.parse_args()
    gateway = Gateway(args.endpoint, args.cacert, args.cert, args.key)

    query = urllib.parse.urlencode({"namespace": args.namespace})
    for region in gateway.insist(f"/v1/regions?{query}")["regions"]:
        print(f"{region['name']} is {region['health']}")

    played = allocate(gateway, args.namespace, args.fleet)
    print(
        f"a match is in {played['region']}, where the game says: {join(played['server'])}"
    )
    print(release(gateway, played))

    abandoned = allocate(gateway, args.namespace, args.fleet)
    print(f"a match in {abandoned['region']} fell through")
    print(release(gateway, abandoned))


if __name__ == "__main__":
    try:
        main()
    except Refused as error:
        raise SystemExit(f"error: {error}") from None
