"""Serve's request router for a pod. Serve pickles this module by value, so it keeps no state."""

from ray.serve.request_router import PendingRequest, RequestRouter, RunningReplica

# Serve asks again when a replica did not answer its probe, each time with twice the patience.
_TRIES_EACH = 4


class PrefixRouter(RequestRouter):
    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        if pending_request is None:
            return [candidate_replicas]
        pending_request.routing_context.should_backoff = True
        if (ticket := pending_request.kwargs.get("ticket")) is None:
            return [candidate_replicas]
        replicas = {replica.replica_id.unique_id: replica for replica in candidate_replicas}
        if ticket.tries and ticket.tries % _TRIES_EACH == 0:
            if ticket.avoid >= replicas.keys():
                ticket.avoid.clear()
            ticket.avoid.add(ticket.counted_at)
        ticket.tries += 1
        return [[replicas[ticket.placer.choose(ticket, dict.fromkeys(replicas, ticket.seats))]]]
