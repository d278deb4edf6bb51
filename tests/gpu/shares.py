"""Whether a share holds on this driver, whatever the way of allocating."""

import json

from support.pool import OUT_OF_MEMORY, WAYS, Tenant
from support.tree import run

SHARE_MIB, STEP_MIB = 2048, 128


def fill(tree, server, way):
    """The last result, the MiB that the program got, and what the server counts for it."""
    program = Tenant([*tree.through(server, "-m", str(SHARE_MIB)), tree.program("tenant")])
    try:
        taken = 0
        while (result := program.ask(f"take {way} {STEP_MIB}")[0]) == 0 and taken <= SHARE_MIB:
            taken += STEP_MIB
        listed = run([tree.rgpu, "smi", "--json", "--server", server.address]).stdout
        [lease] = json.loads(listed)["servers"][0]["leases"]
        return result, taken, lease["devices"][0]["used_mib"]
    finally:
        program.end()


def check_shares(tree, server):
    """Prints a line for each way, and returns how many failed. A context takes part of a share."""
    failed = 0
    for way in WAYS:
        result, taken, counted = fill(tree, server, way)
        holds = result == OUT_OF_MEMORY and taken >= SHARE_MIB / 2 and counted <= SHARE_MIB
        failed += not holds
        print(
            f"{'holds' if holds else 'FAILED':9}a share of {SHARE_MIB} MiB, {way}: {taken} MiB"
            f" taken, {counted} counted, then result {result}"
        )
    return failed
