"""Choosing where the work runs. It leaves numpy to the pool, which has to set it up first."""

from runglass.backend.core.progress import Progress
from runglass.backend.merge.executor import Executor
from runglass.backend.merge.pool import LocalPool
from runglass.backend.merge.request import MergeRequest

_PRELOAD = "runglass.backend.merge.tasks"


def local_pool(request: MergeRequest) -> LocalPool:
    if not request.source.is_remote:
        return LocalPool(request.workers, _PRELOAD)
    from runglass.backend.merge.served import worker_setup

    return LocalPool(request.workers, _PRELOAD, worker_setup(request.source))


def open_executor(request: MergeRequest, progress: Progress) -> Executor:
    if not request.scheduler:
        return local_pool(request)
    from runglass.backend.merge.cluster import Cluster
    from runglass.backend.merge.listing import source_tree

    if request.source.is_remote:
        from runglass.backend.merge.served import require_no_secrets

        require_no_secrets(request.source)
    with source_tree(request.source):  # a mistyped path should not wait in the cluster's queue
        progress.begin("Connecting to the cluster")
    cluster = Cluster(request.scheduler)
    cluster.await_workers(request.source, progress)
    return cluster
