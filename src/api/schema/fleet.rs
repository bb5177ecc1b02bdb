//! The schemas of the Fleet and the GameServerSet, which share most fields.

use super::field::{Field, int_or_string, int32, int64, list_of, map_of, object, one_of, string, string_map};
use super::game_server::SCHEDULING;
use super::kubernetes::template_metadata;

pub fn fleet(server_spec: Field) -> Field {
    let spec =
        spec("How many game servers to keep, what they run, and how a change reaches them.", server_spec)
            .and("replicas", replicas())
            .and("strategy", strategy());
    let status = status("Totals over the Fleet's game servers, of every version.").and(
        "allocations",
        int64(0, "How many times a server has become Allocated while a controller watched."),
    );
    let description = "A Fleet keeps a stock of identical game servers ready to be allocated, and rolls out \
                       a new template without ending a match.";
    object(description).require("spec", spec).and("status", status)
}

pub fn set(server_spec: Field) -> Field {
    let spec =
        spec("How many game servers to keep, and what they run. The template cannot change.", server_spec)
            .require("replicas", replicas());
    let status = status("Totals over the set's game servers.").and(
        "shutdownReplicas",
        int32(0, "Servers in Shutdown or being deleted. No other number counts them."),
    );
    let description = "A GameServerSet keeps a number of game servers made from one template. A Fleet makes \
                       one for each version of its own template, so change the Fleet and not its sets.";
    object(description).require("spec", spec).and("status", status)
}

fn replicas() -> Field {
    int32(
        0,
        "How many servers to keep, counting Allocated and Reserved ones, which scaling down never removes.",
    )
}

fn spec(description: &str, server_spec: Field) -> Field {
    let template = object("What each GameServer is made from.")
        .and("metadata", template_metadata())
        .require("spec", server_spec);
    let scheduling = one_of(
        SCHEDULING,
        "Packed (the default) gathers servers on few nodes and scales down from the emptiest. Distributed \
         spreads them and scales down the oldest. It overrides the template's own scheduling.",
    );
    let marks = "Marks for Allocated servers in excess of replicas, as after a scale-down or in a rollout, \
                 so that the game or the matchmaker can wind them down. Marks are never removed.";
    let overflow = object(marks)
        .and("labels", string_map("Labels to set on each server in excess."))
        .and("annotations", string_map("Annotations to set on each server in excess."));
    let priorities = "Which servers to remove first, by the room left in their counters and lists. Earlier entries \
                      weigh more. With Packed, they decide only within a node.";
    object(description)
        .require("template", template)
        .and("scheduling", scheduling)
        .and("allocationOverflow", overflow.nullable())
        .and("priorities", list_of(priorities, priority()))
}

fn priority() -> Field {
    let order = "Ascending removes the server with the least room first; Descending, the one with the most.";
    object("One counter or list to compare servers by.")
        .require("type", one_of(&["Counter", "List"], "Whether the key names a counter or a list."))
        .and("key", string("The name of the counter or list."))
        .and("order", one_of(&["Ascending", "Descending"], order).with("default", "Ascending"))
}

fn strategy() -> Field {
    let kind = "RollingUpdate (the default) replaces free servers a few at a time. Recreate replaces them all at once.";
    let surge = "How many servers above replicas may exist: a number, or a percentage of replicas from 1% to 99%, \
                 rounded up. Defaults to 25%.";
    let unavailable = "How far Ready servers may fall below the number wanted: a number, or a percentage from 1% \
                       to 99% of the replicas not in use, rounded down. Defaults to 25%.";
    let rolling = object("The pace of a RollingUpdate.")
        .and("maxSurge", int_or_string(surge))
        .and("maxUnavailable", int_or_string(unavailable));
    object("How a changed template reaches the servers. Allocated and Reserved ones always finish their match first.")
        .and("type", one_of(&["RollingUpdate", "Recreate"], kind))
        .and("rollingUpdate", rolling.nullable())
}

fn status(description: &str) -> Field {
    let players =
        object("Players on Ready, Reserved and Allocated servers. Needs the feature gate PlayerTracking.")
            .and("count", int64(0, "How many players are connected."))
            .and("capacity", int64(0, "How many players fit in all."));
    object(description)
        .and("replicas", int32(0, "Servers in any state that are not shutting down."))
        .and("readyReplicas", int32(0, "Servers that are Ready, and so free to allocate."))
        .and("reservedReplicas", int32(0, "Servers that are Reserved by their game."))
        .and("allocatedReplicas", int32(0, "Servers that are Allocated, and so in use."))
        .and("players", players.nullable())
        .and("counters", map_of("The totals of each counter, by name.", totals("counts")))
        .and("lists", map_of("The totals of each list, by name.", totals("lengths")))
        .and("labelSelector", string("Selects the GameServers, for clients of the scale subresource."))
}

fn totals(counts: &str) -> Field {
    object("Sums over the servers that are not shutting down.")
        .and("count", int64(0, &format!("The sum of the {counts} on all servers.")).with("default", 0))
        .and("capacity", int64(0, "The sum of the capacities on all servers."))
        .and("allocatedCount", int64(0, &format!("The sum of the {counts} on Allocated servers.")))
        .and("allocatedCapacity", int64(0, "The sum of the capacities on Allocated servers."))
}
