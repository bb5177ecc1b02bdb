#!/usr/bin/env python3
"""Writes hot-functions.txt: the functions that each role runs, which layout.rs has the linker put together.

    cargo build --release --package loadtest && cargo build --release
    tests/run build/profile.py target/release

It runs small benchmarks under Valgrind, and needs valgrind, nm, setsid and setpriv. Profile the usher that is
shipped: one built with --workspace has other features, and so other hashes.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

SIDECAR = "sidecar --sidecars 1 --idle 1s --allocations 3"
SMALL = "--rounds 1 --time-limit 2m --allocations 4"
GATEWAY = f"compare {SMALL} --only latency,memory --calls 40 --servers 110"
OPTIONS = f"compare {SMALL} --only counters,waiting --calls 2 --increments 4 --waiting 2 --idle 1s"
CONTROLLERS = "fleet --rounds 1 --servers 3 --large 0 --idle 1s"
# A function that the gateways call this often is taken to be part of every allocation.
BUSY = 80
# A shorter prefix is taken if it saves a line and brings in fewer than this many bytes that never run.
BYTES_PER_LINE = 400
BLOCK = 64 << 10

# The benchmarks kill what they started, so Valgrind runs as a child that is then asked to stop, and can report.
WRAPPER = """#!/bin/sh
[ "$1" = crds ] && exec {usher} "$@"
setsid setpriv --pdeathsig TERM valgrind -q --tool=callgrind --demangle=no --compress-strings=no \\
    --callgrind-out-file={folder}/calls.%p {usher} "$@" &
wait
"""


def stem(symbol: str) -> str:
    """A symbol without its hash, which changes with the compiler and with any dependency."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "", symbol)


def sizes_of(usher: Path) -> dict[str, int]:
    """The bytes of each function."""
    listing = subprocess.check_output(["nm", "--print-size", usher], text=True)
    found = re.findall(r"^\w+ (\w+) [tT] (\S+)$", listing, re.MULTILINE)
    return {symbol: int(size, 16) for size, symbol in found}


def calls_in(benchmark: str, programs: Path) -> Counter[str]:
    """How often usher calls each function during a benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        wrapper = Path(folder, "usher")
        wrapper.write_text(
            WRAPPER.format(usher=shlex.quote(str(programs / "usher")), folder=folder)
        )
        wrapper.chmod(0o755)
        command = [
            str(programs / "loadtest"),
            *benchmark.split(),
            "--usher",
            str(wrapper),
        ]
        # Status 1 is a missed target, as is usual under Valgrind.
        if subprocess.run(
            command, stdout=subprocess.DEVNULL, check=False
        ).returncode not in (0, 1):
            sys.exit(f"loadtest {benchmark} failed")
        reports = list(Path(folder).glob("calls.*"))
        deadline = time.monotonic() + 120
        while not all("\ntotals:" in report.read_text() for report in reports):
            if time.monotonic() > deadline:
                sys.exit("Valgrind did not finish its reports")
            time.sleep(1)
        text = "".join(report.read_text() for report in reports)
    calls: Counter[str] = Counter()
    for symbol, count in re.findall(
        r"^cfn=([^'\n]+).*\ncalls=(\d+)", text, re.MULTILINE
    ):
        calls[symbol] += int(count)
    return calls


def cover(
    sizes: dict[str, int], hot: set[str], length: int = 0
) -> tuple[int, list[str]]:
    """The cheapest prefixes for the hot ones among names that agree in `length` letters, and their cost."""
    if hot.isdisjoint(sizes):
        return 0, []
    whole = sum(sizes.values()) + BYTES_PER_LINE, [next(iter(sizes))[:length]]
    length = len(os.path.commonprefix(list(sizes)))
    branches: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in sizes.items():
        branches[name[length : length + 1]][name] = size
    if len(sizes) == 1 or "" in branches:
        return whole
    parts = [cover(branch, hot, length + 1) for _, branch in sorted(branches.items())]
    split = (
        sum(cost for cost, _ in parts),
        [prefix for _, prefixes in parts for prefix in prefixes],
    )
    return whole if whole[0] <= split[0] else split


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    programs = Path(sys.argv[1]).resolve()
    sidecar, gateway, controllers = (
        calls_in(role, programs) for role in (SIDECAR, GATEWAY, CONTROLLERS)
    )
    groups = {
        "every allocation": {name for name, count in gateway.items() if count >= BUSY},
        "the gateway and the sidecar": set(gateway) & set(sidecar),
        "the sidecar": set(sidecar),
        "the gateway": set(gateway),
        "sharing, forwarding and waiting": set(calls_in(OPTIONS, programs)),
        "the controllers": set(controllers),
    }
    left = sizes_of(programs / "usher")
    lines = [
        "# Written by profile.py. Each line is the start of some functions' mangled names."
    ]

    def place(group: str, costs: dict[str, int], hot: set[str]) -> None:
        prefixes = tuple(cover(costs, hot)[1])
        taken = sum(left.pop(name) for name in list(left) if name.startswith(prefixes))
        lines.extend([f"# {group}", *prefixes])
        print(f"{group}: {len(prefixes)} prefixes, {taken >> 10} KiB")

    for group, hot in groups.items():
        # One function among the sidecar's would make the gateway map a whole block for it.
        keep_out = set(gateway) if group == "the sidecar" else set()
        place(
            group,
            {name: size + BLOCK * (name in keep_out) for name, size in left.items()},
            hot,
        )

    # The copies of a generic function differ only in their hashes. In a build whose hashes are not these, the
    # hot copies are among the rest, which are therefore kept together too.
    for group, hot in groups.items():
        stems: Counter[str] = Counter()
        for name, size in left.items():
            stems[stem(name)] += size
        place(f"{group}: other copies", stems, {stem(name) for name in hot})
    Path(__file__).with_name("hot-functions.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
