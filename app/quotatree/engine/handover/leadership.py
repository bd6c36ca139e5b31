"""Which replica decides.

A standby takes the Lease once it has seen no renewal for a whole duration, by its own clock. The
leader stops deciding two thirds of a duration after it *sent* its last successful renewal, by its
own clock. So the two never decide at once, whatever the nodes' clocks say and however slow the
API server is.

A Lease that is missing has no version, so nobody can tell whether one came and went between two
reads. It is therefore replaced by a vacant one, which is then waited for like any other.
"""

import math
from collections.abc import Callable
from contextlib import suppress

from quotatree.core.ledger.holds import HOLD_SECONDS
from quotatree.engine.handover import record
from quotatree.engine.handover.record import BlindRow, Record
from quotatree.engine.handover.term import Term
from quotatree.engine.runtime.calls import CallError, ReadLease, WriteLease
from quotatree.engine.runtime.effects import Succeeded
from quotatree.engine.runtime.objects import Lease
from quotatree.engine.runtime.tasks import Signal, Steps, Tasks
from quotatree.engine.watching.coverage import Coverage
from quotatree.engine.watching.state import State

_POLL_SECONDS = 0.3  # With a 6 s Lease, this keeps a takeover under 7 s.
_LEAST_PAUSE = 0.05  # However many reviews wait for a leader, the Lease is not read oftener.


class Leadership:
    def __init__(
        self,
        tasks: Tasks,
        state: State,
        new_term: Callable[[], Term],
        coverage: Coverage,
        identity: str,
        address: str,
        seconds: int,
    ) -> None:
        self._tasks, self._state, self._new_term, self._coverage = tasks, state, new_term, coverage
        self.identity, self._address, self._seconds = identity, address, seconds
        self.term: Term | None = None  # It lasts until another replica has held the Lease.
        self.terms = 0  # How often this replica has become the leader.
        self._lease: Lease | None = None
        self._seen_at: float | None = None  # When we first saw the Lease as it is now.
        self._inheritance: Record | None = None  # What that Lease leaves, once we mean to take it.
        self._unsure = False  # The Lease may not be as we last saw it.
        self.valid_until = self._heard_at = -math.inf
        self.stopping = self._resigned = self._taking = False
        self._hurry = Signal()

    @property
    def leading(self) -> bool:
        return self._tasks.now < self.valid_until

    @property
    def has_let_go(self) -> bool:
        """Whether it neither holds the Lease nor has a write on its way that would take it."""
        return not (self.term or self._taking)

    @property
    def connected(self) -> bool:
        return self._tasks.now - self._heard_at < self._seconds

    @property
    def leader(self) -> tuple[str, str] | None:
        """The identity and address of the other replica that was last seen holding the Lease."""
        lease = self._lease
        if lease and lease.holder and lease.address and lease.holder != self.identity:
            return lease.holder, lease.address
        return None

    def hurry(self) -> None:
        """Look at the Lease now, because a review is waiting for a leader."""
        if not self.leading:
            self._tasks.give(self._hurry)

    def stop(self, *, resign: bool) -> None:
        """Take the Lease no more. With `resign`, also stop deciding and pass it on."""
        self.stopping, self._resigned = True, self._resigned or resign
        self._tasks.give(self._hurry)

    def run(self) -> Steps[None]:
        tasks, state = self._tasks, self._state
        # If nobody writes the Lease after this, our first lists are known to be later than its
        # record, and the time that they take counts towards the wait for a dead leader.
        with suppress(CallError):
            yield from self._read()
        state.begin_listing()
        while not state.loaded:
            yield from tasks.sleep(math.inf, state.shifted)
        failure, shifted_at = "", -math.inf
        while True:
            before = self.leading, self.term, self.leader
            try:
                yield from self._step()
                failure = ""
            except CallError as error:
                self._unsure = True
                if str(error) != failure:
                    tasks.log("warning", "cannot read or renew the Lease", error=str(error))
                failure = str(error)
            period = self._seconds / 6
            # Nothing marks the moment at which a cache goes stale, so this is also a heartbeat.
            if before != (self.leading, self.term, self.leader) or tasks.now > shifted_at + period:
                shifted_at = tasks.now
                state.shift()
            if self._unsure or not self.leading:
                yield from tasks.sleep(_LEAST_PAUSE)
                if not (self._unsure and self.leading):
                    yield from tasks.sleep(_POLL_SECONDS - _LEAST_PAUSE, self._hurry)
            elif self.term and not (self.term.recorder.is_due or self._resigned):
                yield from tasks.sleep(period, self.term.recorder.became_due, self._hurry)

    def _step(self) -> Steps[None]:
        if self._unsure or not self.term:
            yield from self._read()
        if self._lease is None and not self._never_ran():
            if self.term or not self.stopping:
                yield from self._put(Lease(None, None, self._seconds, None, 0))
            if self._lease is None:
                return
        lease = self._lease
        # A replica whose watches fail must make way for one that can decide.
        willing = not self._resigned and self._state.current
        # A Lease that was wiped while still ours is ours, for no standby has waited a duration yet.
        holder = lease.holder if lease else None
        if self.term and not (holder == self.identity or (not holder and self.leading)):
            self._tasks.log("warning", "lost the Lease", holder=holder)
            self._end_term()
        if self.term:
            yield from self._renew(self.term) if willing else self._release(self.term)
        elif willing and not self.stopping and self._is_free():
            yield from self._take()

    def _read(self) -> Steps[None]:
        old = self._lease
        new = yield from self._tasks.call(ReadLease(), self._seconds / 2)
        if old and new and new.version < old.version:
            # A watch from a version in the future gets no error and no events.
            message = "the cluster has gone back in time, as after a restore; listing everything"
            self._tasks.log("warning", message)
            for cache in self._state.every_cache():
                cache.start_over()
        self._saw(new)

    def _saw(self, lease: Lease | None) -> None:
        self._heard_at, self._unsure = self._tasks.now, False
        if lease != self._lease or self._seen_at is None:
            self._lease, self._seen_at, self._inheritance = lease, self._tasks.now, None

    def _is_free(self) -> bool:
        lease = self._lease
        assert self._seen_at is not None
        if lease is None:
            return True  # Had any replica run before, a vacant Lease would be in its place by now.
        if lease.holder in (None, self.identity) and record.unpack(lease.record or ""):
            return True  # Its last holder has stopped deciding, and has said what it admitted.
        return self._tasks.now - self._seen_at > (lease.seconds or self._seconds)

    def _never_ran(self) -> bool:
        secret, webhooks = self._state.secret.value, self._state.webhooks.value
        return not (secret or {}).get("data") and not (
            webhooks and webhooks.manifest.get("webhooks")
        )

    def _what_is_left(self) -> Record:
        lease, caches = self._lease, self._state.caches
        if lease is None:
            return Record([], dict.fromkeys(caches, 0))
        if lease.holder and lease.record is None:
            return Record([], {})  # Release 0.1.0 writes a record only when it stops.
        found = record.unpack(lease.record or "")
        return found or Record([], {}, blind=BlindRow(None, self._seconds + HOLD_SECONDS))

    def _catch_up_with(self, left: Record) -> None:
        """Have each cache show all that the last leader had seen, before a verdict rests on it."""
        assert self._seen_at is not None
        # A record covers what was admitted after it. With none, that may be anything until now.
        has_record = self._lease is not None and self._lease.record is not None
        covered_since = self._seen_at if has_record else self._tasks.now
        for kind, cache in self._state.caches.items():
            if kind in left.versions:
                cache.require(left.versions[kind])
            else:
                cache.require_list_since(covered_since)

    def _take(self) -> Steps[None]:
        state, last = self._state, self._lease
        if self._inheritance is None:
            self._inheritance = self._what_is_left()
            self._catch_up_with(self._inheritance)
        # The record speaks of the namespaces and quotas that its writer knew.
        ready = self._tasks.until(
            lambda: state.usable and not state.ledger.is_linking, _POLL_SECONDS
        )
        if not (yield from ready) or self.stopping:
            return
        assert self._seen_at is not None
        term, self._taking = self._new_term(), True
        try:
            term.recorder.inherit(self._inheritance, self._seen_at)
            yield from self._renew(term)
        finally:
            self._taking = False
            if not self.leading:
                term.end()
        if self.leading:
            self.term, self.terms = term, self.terms + 1
            term.begin(lambda: self.leading)
            self._coverage.begin_term()
            crashed = bool(last and last.holder not in (None, self.identity))
            self._tasks.log("info", "leading", identity=self.identity, after_crash=crashed)
            if last and last.holder and crashed:
                self._tasks.effects.append(Succeeded(last.holder, last.address))

    def _renew(self, term: Term) -> Steps[None]:
        sent_at, deciding_for = self._tasks.now, self._seconds * 2 / 3
        if (yield from self._write(term, self.identity, self._address, deciding_for)):
            self.valid_until = sent_at + deciding_for

    def _release(self, term: Term) -> Steps[None]:
        """Stop deciding, and leave a record that needs no allowance."""
        self.valid_until = -math.inf
        yield from term.saver.save_once_more()
        if (yield from self._write(term, None, None, 0)):
            self._tasks.log("info", "passed the Lease on")
            self._end_term()

    def _write(
        self, term: Term, holder: str | None, address: str | None, deciding_for: float
    ) -> Steps[bool]:
        text = term.recorder.write(deciding_for)
        version, uid = (self._lease.version, self._lease.uid) if self._lease else (0, "")
        stored = yield from self._put(Lease(holder, address, self._seconds, text, version, uid))
        if stored:
            term.recorder.acknowledge()
        return stored

    def _put(self, lease: Lease) -> Steps[bool]:
        try:
            # This is long enough for a slow API server, and leaves time for one more try.
            self._saw((yield from self._tasks.call(WriteLease(lease), self._seconds / 2)))
        except CallError as error:
            if error.code not in (404, 409):
                raise
            self._unsure = True  # Someone else was quicker.
            return False
        return True

    def _end_term(self) -> None:
        assert self.term
        self.term.end()
        self.term, self.valid_until = None, -math.inf
