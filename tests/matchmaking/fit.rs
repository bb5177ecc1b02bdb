use rig::{Code, Kind, Namespace, Result, json};

use crate::world::{World, assert_refused, name_of};

rig::on_real!(a_party_is_seated_whole_or_not_at_all);

async fn a_party_is_seated_whole_or_not_at_all(ns: Namespace) -> Result {
    let world = World::start(ns).await?;
    let seats = |capacity| {
        let (list, counter) =
            (json!({"capacity": capacity, "values": ["host"]}), json!({"count": 1, "capacity": capacity}));
        json!({"status": {"lists": {"seats": list}, "counters": {"heads": counter}}})
    };
    world.stock("us", "lobby", 2, &seats(3)).await?;
    world.stock("eu", "lobby", 1, &seats(4)).await?;
    let allocate = async |actions| world.allocate("lobby", &json!({"fit": true, "request": actions})).await;
    let party = |capacity: Option<u32>| json!({"lists": {"seats": {"addValues": ["a", "b", "c"], "capacity": capacity}}});
    let heads = |capacity: Option<u32>| json!({"counters": {"heads": {"action": "Increment", "amount": 3, "capacity": capacity}}});

    let seated = allocate(party(None)).await?;
    assert_eq!(
        (name_of(&seated), &seated["server"]["lists"]["seats"]["values"]),
        ("eu-lobby-0", &json!(["host", "a", "b", "c"]))
    );
    for too_many in [
        party(None),
        heads(None),
        party(Some(3)),
        heads(Some(3)),
        json!({"counters": {"other": {"capacity": 9}}}),
    ] {
        assert_refused(allocate(too_many).await, Code::ResourceExhausted, "no available");
    }
    assert_eq!(world.us.get(Kind::GAME_SERVER, "us-lobby-0").await?["metadata"]["generation"], 1);

    assert_eq!(
        allocate(party(Some(4))).await?["server"]["lists"]["seats"]["values"],
        json!(["host", "a", "b", "c"])
    );
    assert_eq!(allocate(heads(Some(4))).await?["server"]["counters"]["heads"]["count"], "4");
    Ok(())
}
