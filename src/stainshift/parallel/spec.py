"""The group of options that says where a cohort's work runs."""

from stainshift.core.options import Scheduler, Workers
from stainshift.core.spec import Spec
from stainshift.parallel.workers import Cluster


class OnCluster(Spec):
    scheduler: Scheduler = None
    workers: Workers = None

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.scheduler, self.workers)
