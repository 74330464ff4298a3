"""A private audit of Certificate Transparency, as in section 7.2 of the SimplePIR paper: `sct_audit.py SOTTO`.

An auditor holds every signed certificate timestamp (SCT) that the logs have published. A browser asks whether one that
it was shown is among them. If a log has hidden it, any browser catches that at least half the time, even if the log
chose the other SCTs. The SCTs here are random digests.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from served import serve_set

PUBLISHED = 20_000
BROWSERS = 20


def main(sotto: str, folder: Path) -> None:
    hidden, *published = (random.randbytes(32) for _ in range(1 + PUBLISHED))
    with serve_set(sotto, folder, published, "--audit") as auditor:
        answers = [auditor.has([random.choice(published), hidden], f"browser-{number}") for number in range(BROWSERS)]
    print(f"{sum(honest for honest, _ in answers)} of {BROWSERS} browsers found an honest SCT")
    print(f"{sum(not found for _, found in answers)} of {BROWSERS} caught the hidden one")

    plan = json.loads(subprocess.check_output([sotto, "plan", "--keys", str(5 * 10**9), "--set", "--audit", "--json"]))
    [ours] = [one for one in plan["schemes"] if one["scheme"] == "double"]
    print(f"\n{'For 5 billion SCTs':<24}{'the paper':>12}{'--scheme double, planned':>28}")
    for name, paper, own in [
        ("download for a version", "16 MB", f"{(ours['hint_bytes'] + ours['manifest_bytes']) / 1e6:.1f} MB"),
        ("query", "724 KB", f"{ours['query_bytes'] / 1e3:.0f} kB"),
        ("answer", "32 KB", f"{ours['answer_bytes'] / 1e3:.0f} kB"),
        ("a core's time", "1.3 s", f"{ours['daemon_seconds']:.2f} s, estimated"),
        ("a filter", "8.6 GB", f"{ours['table_bytes'] / 768e9:.1f} GB"),
    ]:
        print(f"{name:<24}{paper:>12}{own:>28}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
