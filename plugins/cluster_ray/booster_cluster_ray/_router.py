"""Plugs the Balancer into Serve, which pickles this module by value, so it must keep no state."""

from ray.serve.request_router import PendingRequest, RequestRouter, RunningReplica

# When a replica does not answer its probe, Serve asks the router again and doubles the timeout.
_TRIES_PER_REPLICA = 4


class PrefixRouter(RequestRouter):
    """A request router that follows the call's Placement, and moves on from a silent replica."""

    async def choose_replicas(
        self,
        candidate_replicas: list[RunningReplica],
        pending_request: PendingRequest | None = None,
    ) -> list[list[RunningReplica]]:
        if pending_request is None:
            return [candidate_replicas]
        pending_request.routing_context.should_backoff = True
        placement = pending_request.kwargs.get("placement")
        if placement is None:
            return [candidate_replicas]
        replicas = {replica.replica_id.unique_id: replica for replica in candidate_replicas}
        if placement.tries and placement.tries % _TRIES_PER_REPLICA == 0:
            if placement.avoid >= replicas.keys():
                placement.avoid.clear()
            placement.avoid.add(placement.target)
        placement.tries += 1
        capacity = dict.fromkeys(replicas, placement.replica_sequences)
        return [[replicas[placement.balancer.choose(placement, capacity)]]]
