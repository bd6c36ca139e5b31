"""A tenant that keeps creating objects, and notes what became of each."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from tests.support import manifests as m
from tests.support.api import eventually

# ConfigMaps are reviewed and always fit. A refused Secret shows that the quota is enforced.
HARD = {"configmaps": "100000", "secrets": "0"}

_PER_SECOND = 20
_WRITERS = _PER_SECOND * 34  # The API server gives a write up after 34 s, so none waits for a turn.


@dataclass(frozen=True)
class Outcome:
    sent_at: float
    error: str | None


class SteadyCreates:
    """Sends at a fixed rate, whether or not earlier creates have been answered."""

    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self.outcomes = []
        self._stop = threading.Event()
        self._sender = threading.Thread(target=self._send)

    def __enter__(self):
        self._sender.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._sender.join()

    def continue_until(self, moment, seconds=60):
        """Wait until a create that was sent after a moment has worked."""
        eventually(lambda: self.worked_since(moment), True, moment - time.monotonic() + seconds)

    def worked_since(self, moment):
        return any(o.sent_at > moment and not o.error for o in self.outcomes)

    def assert_none_failed(self, start, after=0):
        """Judge the creates that were sent `after` seconds past `start`, or later."""
        judged = [o for o in self.outcomes if o.sent_at >= start + after]
        assert judged
        failed = [o for o in self.outcomes if o.error]
        times = [o.sent_at - start for o in failed]
        story = f"{len(failed)} of {len(self.outcomes)} creates failed"
        if failed:
            # An error ends in its cause, and begins with names and ports that vary.
            causes = Counter(o.error.rpartition(": ")[2] for o in failed)
            story += f", sent from {min(times):.1f} s to {max(times):.1f} s: {dict(causes)}"
        print(story)
        clean = not any(o.error for o in judged)
        assert clean, story

    def _send(self):
        with ThreadPoolExecutor(_WRITERS) as pool:
            sent = []
            while not self._stop.wait(1 / _PER_SECOND):
                sent.append(pool.submit(self._create))
        for create in sent:
            create.result()

    def _create(self):
        sent_at = time.monotonic()
        try:
            response = self._api.create(m.config_map(), self._namespace)
            error = None if response.status_code == 201 else response.json()["message"]
        except httpx.HTTPError as failure:
            error = repr(failure)
        self.outcomes.append(Outcome(sent_at, error))
