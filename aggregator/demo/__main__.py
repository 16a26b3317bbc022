"""One simulated module: `python -m aggregator.demo MODULE ADDRESS`."""

import signal
import sys
import threading
from datetime import UTC, datetime

from aggregator.bus.publisher import Publisher
from aggregator.demo.market import SIMULATED


def main(module: str, updates: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the demo, which then ends us
    # Standard input closes when the demo ends, however it ends.
    parent = threading.Thread(target=sys.stdin.read, daemon=True)
    parent.start()
    with Publisher(updates, key_file="") as bus:
        while parent.is_alive():
            bus.publish(SIMULATED[module](datetime.now(UTC)))
            parent.join(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
