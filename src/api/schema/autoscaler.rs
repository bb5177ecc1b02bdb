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
    let spec = object(
        "Which Fleet to scale, by what rule, and how often.",
        [("fleetName", fleet_name.required()), ("policy", top.required()), ("sync", sync())],
    );
    object(
        "A FleetAutoscaler sets a Fleet's replicas to follow demand: by a buffer of free servers or capacity, on \
         a schedule, or as your own webhook or Wasm module decides.",
        [("spec", spec.required()), ("status", status())],
    )
}

fn policy(description: &str, more_kinds: &[&str]) -> Field {
    let kind = one_of(
        &[&SIMPLE, more_kinds].concat(),
        "Selects the block of the same name beside it. Other blocks are ignored.",
    );
    let webhook = "Asks your own service for the size, by posting it a FleetAutoscaleReview.";
    object(
        description,
        [
            ("type", kind.required()),
            ("buffer", buffer().nullable()),
            ("webhook", endpoint(webhook).nullable()),
            ("counter", capacity("counter").nullable()),
            ("list", capacity("list").nullable()),
            ("wasm", wasm().nullable()),
        ],
    )
}

fn buffer() -> Field {
    let size = "How many servers to keep beyond the Allocated ones: a number, or their share of the Fleet, from 1% to 99%.";
    object(
        "Keeps a number of servers free for the next allocations.",
        [
            ("bufferSize", int_or_string(size)),
            (
                "minReplicas",
                int32(0, "The smallest size of the Fleet. At least 1 when bufferSize is a percentage."),
            ),
            ("maxReplicas", int32(1, "The largest size of the Fleet.").required()),
        ],
    )
}

fn capacity(of: &str) -> Field {
    let size = "How much room to keep: a number, or its share of the total capacity, from 1% to 99%.";
    object(
        &format!("Keeps room free in one {of}, summed over the Fleet."),
        [
            ("key", string(&format!("The name of the {of} in the Fleet's template.")).required()),
            ("bufferSize", int_or_string(size).required()),
            (
                "minCapacity",
                int64(0, "The least total capacity. At least 1 when bufferSize is a percentage."),
            ),
            ("maxCapacity", int64(1, "The most total capacity that the Fleet may have.").required()),
        ],
    )
}

fn endpoint(description: &str) -> Field {
    let service = object(
        "A Service in this cluster. Give either this or url.",
        [
            ("name", string("The name of the Service.").required()),
            ("namespace", string("The namespace of the Service. Defaults to `default`.")),
            ("path", string("The path of the URL, such as /scale.")),
            ("port", port("The port of the Service. Defaults to 8000.")),
        ],
    );
    let ca_bundle = "The certificate authorities to trust, as base64 of PEM, in place of the system's. It also makes \
                     calls to a service use https.";
    object(
        description,
        [
            ("url", string("A full http or https URL. Give either this or service.")),
            ("service", service),
            ("caBundle", string(ca_bundle).with("format", "byte")),
        ],
    )
}

fn wasm() -> Field {
    let from = object(
        "Where the module comes from.",
        [("url", endpoint("Where to download the module.").required())],
    );
    let hash = string("The module's SHA-256 in hexadecimal. A download that differs is refused.");
    object(
        "Asks your own Extism module for the size. Needs the feature gate WasmAutoscaler.",
        [
            ("from", from.required()),
            (
                "function",
                string("The export that is called with a FleetAutoscaleReview.").with("default", "scale"),
            ),
            ("config", string_map("Settings that the module can read.")),
            ("hash", hash.with("pattern", "^[a-fA-F0-9]{64}$")),
        ],
    )
}

fn schedule() -> Field {
    let between = object(
        "The dates outside which the schedule is never active.",
        [
            ("start", string("The first moment, in RFC 3339. Without it there is no start.").nullable()),
            ("end", string("The last moment, in RFC 3339. Without it there is no end.").nullable()),
        ],
    );
    let cron = "When each period starts: five cron fields, or a form such as @daily. Without it the schedule is \
                always active.";
    let period = object(
        "The recurring periods in which the schedule is active.",
        [
            ("timezone", string("The IANA time zone of startCron, such as Europe/Paris. Defaults to UTC.")),
            ("startCron", string(cron)),
            (
                "duration",
                string("How long each period lasts, such as 1h30m. Without it a period never ends."),
            ),
        ],
    );
    object(
        "Applies another policy at certain times, and otherwise leaves the Fleet alone.",
        [
            ("between", between.nullable()),
            ("activePeriod", period.nullable()),
            ("policy", policy("The policy to apply while the schedule is active.", &[]).required()),
        ],
    )
    .nullable()
}

fn sync() -> Field {
    let interval = object(
        "Evaluates the policy at a steady pace.",
        [("seconds", int32(1, "The time between two evaluations. Defaults to 30."))],
    );
    object(
        "How often the policy is evaluated.",
        [
            ("type", one_of(&["FixedInterval"], "FixedInterval is the only type.").required()),
            ("fixedInterval", interval.nullable()),
        ],
    )
}

fn status() -> Field {
    let applied = "The type of the policy that answered, or Chain:<id>:<type> for an entry of a chain.";
    object(
        "The outcome of the latest evaluation.",
        [
            ("currentReplicas", int32(0, "How many servers the Fleet had.")),
            ("desiredReplicas", int32(0, "How many servers the policy asked for.")),
            ("lastScaleTime", time("When the autoscaler last changed the Fleet's size.")),
            ("ableToScale", boolean("Whether the Fleet was found and the policy gave an answer.")),
            ("scalingLimited", boolean("Whether a minimum or maximum changed the answer.")),
            ("lastAppliedPolicy", string(applied).with("default", "")),
        ],
    )
}
