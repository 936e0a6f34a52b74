"""A farm's status in Prometheus's text format."""

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.metrics import disable_created_metrics

from clfarm_farm.backend.status import Status


def as_prometheus(status: Status) -> str:
    # The counters are Redis's, so the time at which this process made them means nothing.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"clfarm_{name}", meaning, labels, registry=registry)

    def counter(name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"clfarm_{name}", meaning, labels, registry=registry)

    queued = gauge("queued_jobs", "Jobs that wait.", "fingerprint", "device", "priority")
    running = gauge("running_jobs", "Jobs that a worker has.", "fingerprint", "device")
    workers = gauge("workers", "Workers that serve the queue.", "fingerprint", "device")
    for queue in status.queues:
        labels = (queue.fingerprint, queue.device)
        queued.labels(*labels, "interactive").set(queue.interactive)
        queued.labels(*labels, "nightly").set(queue.nightly)
        running.labels(*labels).set(queue.running)
        workers.labels(*labels).set(queue.workers)
    longest = max((build.seconds for build in status.running), default=0)
    gauge("longest_running_seconds", "The age of the oldest running attempt.").set(longest)
    gauge("slots", "Builds that can run at once.").set(sum(w.jobs for w in status.workers))
    gauge("indexed_builds", "Builds in the index.").set(status.indexed)
    gauge("unstored_records", "Records in Redis and not yet in S3.").set(status.unstored)
    counter("hits", "Builds that submissions found in the index.").inc(status.hits)
    counter("misses", "Builds that submissions had to queue.").inc(status.misses)
    counter("saved_seconds", "Compile time that hits have saved.").inc(status.seconds_saved)
    counter("fetch_hits", "Applications' lookups that found a build.").inc(status.fetch_hits)
    counter("fetch_misses", "Applications' lookups that found none.").inc(status.fetch_misses)
    saved = counter("fetch_saved_seconds", "Compile time that applications' lookups have saved.")
    saved.inc(status.fetch_seconds_saved)
    ended = counter("ended_jobs", "Jobs that have ended.", "status")
    for outcome, number in status.outcomes.items():
        ended.labels(outcome).inc(number)
    return generate_latest(registry).decode()
