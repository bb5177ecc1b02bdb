//! The FleetAutoscaler's schema. A CRD cannot recurse, so each place that holds a policy lists the types it takes.

use super::field::{
    Field, boolean, int_or_string, int32, int64, list_of, object, one_of, port, string, string_map, time,
};

const SIMPLE: [&str; 5] = ["Buffer", "Webhook", "Counter", "List", "Wasm"];

pub fn root() -> Field {
    let fleet_name = string("The Fleet to scale, in the same namespace. It need not exist yet.")
        .with("minLength", 1)
        .with("maxLength", 63)
        .with("pattern", r"^[a-z0-9]([-\.a-z0-9]*[a-z0-9])?$");
    let entry = policy("One policy of the chain.", &["Schedule"])
        .and("id", string("Names the entry in the status and in events. Defaults to its index."))
        .and("schedule", schedule());
    let chain = "Policies to try in order. An inactive Schedule or a failed call passes to the next, and the \
                 first answer wins.";
    let top = policy("How the Fleet's size is worked out.", &["Schedule", "Chain"])
        .and("schedule", schedule())
        .and("chain", list_of(chain, entry));
    let spec = object("Which Fleet to scale, by what rule, and how often.")
        .require("fleetName", fleet_name)
        .require("policy", top)
        .and("sync", sync());
    let description = "A FleetAutoscaler sets a Fleet's replicas to follow demand: by a buffer of free \
                       servers or capacity, on a schedule, or as your own webhook or Wasm module decides.";
    object(description).require("spec", spec).and("status", status())
}

fn policy(description: &str, more_kinds: &[&str]) -> Field {
    let kind = one_of(
        &[&SIMPLE, more_kinds].concat(),
        "Selects the block of the same name beside it. Other blocks are ignored.",
    );
    let webhook = "Asks your own service for the size, by posting it a FleetAutoscaleReview.";
    object(description)
        .require("type", kind)
        .and("buffer", buffer().nullable())
        .and("webhook", endpoint(webhook).nullable())
        .and("counter", capacity("counter").nullable())
        .and("list", capacity("list").nullable())
        .and("wasm", wasm().nullable())
}

fn buffer() -> Field {
    let size = "How many servers to keep beyond the Allocated ones: a number, or their share of the Fleet, from 1% to 99%.";
    object("Keeps a number of servers free for the next allocations.")
        .and("bufferSize", int_or_string(size))
        .and(
            "minReplicas",
            int32(0, "The smallest size of the Fleet. At least 1 when bufferSize is a percentage."),
        )
        .require("maxReplicas", int32(1, "The largest size of the Fleet."))
}

fn capacity(of: &str) -> Field {
    let size = "How much room to keep: a number, or its share of the total capacity, from 1% to 99%.";
    object(&format!("Keeps room free in one {of}, summed over the Fleet."))
        .require("key", string(&format!("The name of the {of} in the Fleet's template.")))
        .require("bufferSize", int_or_string(size))
        .and("minCapacity", int64(0, "The least total capacity. At least 1 when bufferSize is a percentage."))
        .require("maxCapacity", int64(1, "The most total capacity that the Fleet may have."))
}

fn endpoint(description: &str) -> Field {
    let service = object("A Service in this cluster. Give either this or url.")
        .require("name", string("The name of the Service."))
        .and("namespace", string("The namespace of the Service. Defaults to `default`."))
        .and("path", string("The path of the URL, such as /scale."))
        .and("port", port("The port of the Service. Defaults to 8000."));
    let ca_bundle = "The certificate authorities to trust, as base64 of PEM, in place of the system's. It also makes \
                     calls to a service use https.";
    object(description)
        .and("url", string("A full http or https URL. Give either this or service."))
        .and("service", service)
        .and("caBundle", string(ca_bundle).with("format", "byte"))
}

fn wasm() -> Field {
    let from =
        object("Where the module comes from.").require("url", endpoint("Where to download the module."));
    let hash = string("The module's SHA-256 in hexadecimal. A download that differs is refused.");
    object("Asks your own Extism module for the size. Needs the feature gate WasmAutoscaler.")
        .require("from", from)
        .and(
            "function",
            string("The export that is called with a FleetAutoscaleReview.").with("default", "scale"),
        )
        .and("config", string_map("Settings that the module can read."))
        .and("hash", hash.with("pattern", "^[a-fA-F0-9]{64}$"))
}

fn schedule() -> Field {
    let between = object("The dates outside which the schedule is never active.")
        .and("start", string("The first moment, in RFC 3339. Without it there is no start.").nullable())
        .and("end", string("The last moment, in RFC 3339. Without it there is no end.").nullable());
    let cron = "When each period starts: five cron fields, or a form such as @daily. Without it the schedule is \
                always active.";
    let period = object("The recurring periods in which the schedule is active.")
        .and("timezone", string("The IANA time zone of startCron, such as Europe/Paris. Defaults to UTC."))
        .and("startCron", string(cron))
        .and(
            "duration",
            string("How long each period lasts, such as 1h30m. Without it a period never ends."),
        );
    object("Applies another policy at certain times, and otherwise leaves the Fleet alone.")
        .and("between", between.nullable())
        .and("activePeriod", period.nullable())
        .require("policy", policy("The policy to apply while the schedule is active.", &[]))
        .nullable()
}

fn sync() -> Field {
    let interval = object("Evaluates the policy at a steady pace.")
        .and("seconds", int32(1, "The time between two evaluations. Defaults to 30."));
    object("How often the policy is evaluated.")
        .require("type", one_of(&["FixedInterval"], "FixedInterval is the only type."))
        .and("fixedInterval", interval.nullable())
}

fn status() -> Field {
    let applied = "The type of the policy that answered, or Chain:<id>:<type> for an entry of a chain.";
    object("The outcome of the latest evaluation.")
        .and("currentReplicas", int32(0, "How many servers the Fleet had."))
        .and("desiredReplicas", int32(0, "How many servers the policy asked for."))
        .and("lastScaleTime", time("When the autoscaler last changed the Fleet's size."))
        .and("ableToScale", boolean("Whether the Fleet was found and the policy gave an answer."))
        .and("scalingLimited", boolean("Whether a minimum or maximum changed the answer."))
        .and("lastAppliedPolicy", string(applied).with("default", ""))
}
