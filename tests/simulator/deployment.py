"""A Deployment that replaces its pods one at a time, with maxUnavailable 0."""

from quotatree.core.costs import keys
from quotatree.core.verdicts.surge import Update

_TRIES = 40


class Deployment:
    def __init__(self, world, name, namespace, replicas):
        self._world, self._name, self._namespace, self._replicas = world, name, namespace, replicas
        self.old = f"{name}-old"
        self.new = f"{name}-new"
        world.deployments |= {self.old: self, self.new: self}

    def pods(self, *owners):
        return {
            name: owner
            for (_, name), pod in self._world.etcd.all(keys.PODS).items()
            for reference in pod["metadata"].get("ownerReferences", ())
            if (owner := reference["uid"]) in owners
        }

    def as_read(self):
        sets = self.old, self.new
        return Update(self._namespace, self._name, self._replicas, self.new, sets, self.pods(*sets))

    def start(self):
        return [self._world.submit(self._pod(self.old)) for _ in range(self._replicas)]

    def roll(self, tries=_TRIES):
        world = self._world

        def done():
            if request.code == 201:
                world.clock.after(0.3, self._stop_an_old_pod)
            world.clock.after(0.6, self.roll, tries - 1)

        if tries and len(self.pods(self.new)) < self._replicas:
            request = world.submit(self._pod(self.new))
            request.when_done.append(done)

    def _stop_an_old_pod(self):
        if old := self.pods(self.old):
            self._world.etcd.delete(keys.PODS, (self._namespace, min(old)))

    def _pod(self, owner):
        return self._world.pod(self._namespace, owner=owner)
