use proptest::prelude::*;

use super::*;

const STAMP: &str = "2027-01-15T08:00:00.000000123Z";
pub const AS_LEFT: Fingerprint<'static> =
    Fingerprint { generation: 7, last_allocated: STAMP, state: State::Allocated, deleting: false };
pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Format 1 exactly as it is stored in clusters. Never edit it: add a sample for each new format.
const FORMAT_1: &str = concat!(
    r#"{"v":1,"g":7,"a":"2027-01-15T08:00:00.000000123Z","r":[{"k":"AAAAAAAAAAAAAAAB","q":"AAAAAAAAAAAAAAAC","#,
    r#""t":1800000000000,"x":600,"h":["AAAAAAAAAAAAAAAD"],"s":"a","#,
    r#""e":{"c":{"rooms":1},"a":{"players":["p2"]},"d":{"players":["p1"]}}}]}"#,
);

pub fn receipt(effect: Effect) -> Receipt {
    let digest = |byte| Digest::of(&[&[byte]]);
    let (key, request, holders) = (digest(8), digest(9), (0..4).map(digest).collect());
    let issued = NOW.as_millisecond();
    Receipt {
        key,
        request,
        issued,
        lifetime: 86_400,
        holders,
        standing: Standing::Alone,
        effect,
        is_unkeyed: true,
        is_sole_occupant: false,
    }
}

#[test]
fn format_1_is_read_whole_and_written_back_unchanged() {
    let ledger = Ledger::read(FORMAT_1, AS_LEFT).unwrap();
    assert_eq!(ledger.receipts[0].key.to_string(), "000000000000000000000001");
    assert_eq!(ledger.receipts[0].effect.counted["rooms"], 1);
    assert_eq!(ledger.write(AS_LEFT).unwrap(), FORMAT_1);
}

#[test]
fn what_others_do_to_the_server_lowers_its_receipts() {
    for (server, standing) in [
        (AS_LEFT, Standing::Alone),
        (Fingerprint { generation: 8, ..AS_LEFT }, Standing::Sealed),
        (Fingerprint { state: State::Ready, generation: 8, ..AS_LEFT }, Standing::Ended),
        (Fingerprint { deleting: true, ..AS_LEFT }, Standing::Ended),
        (Fingerprint { last_allocated: "2027-01-15T08:00:01Z", ..AS_LEFT }, Standing::Ended),
    ] {
        assert_eq!(Ledger::read(FORMAT_1, server).unwrap().receipts[0].standing, standing, "{server:?}");
    }
}

#[test]
fn a_newer_format_is_told_from_damage() {
    assert_eq!(Ledger::read(r#"{"v":2,"other":[]}"#, AS_LEFT), Err(Unreadable::Newer(2)));
    assert_eq!(Ledger::read(&FORMAT_1.replace(r#""v":1"#, r#""v":3"#), AS_LEFT), Err(Unreadable::Newer(3)));
    for damaged in ["", "[]", &FORMAT_1[..90], &FORMAT_1.replace("AAAB", ""), &FORMAT_1.replace(":1,", ":0,")]
    {
        assert!(matches!(Ledger::read(damaged, AS_LEFT), Err(Unreadable::Damaged(_))), "{damaged}");
    }
}

#[test]
fn a_receipt_that_forgets_a_holder_is_sealed() {
    let first = receipt(Effect::default());
    let mut ledger = Ledger { receipts: vec![first.clone()] };
    for (attempt, standing) in
        [(first.holders[0], Standing::Alone), (Digest::of(&[b"a fifth"]), Standing::Sealed)]
    {
        ledger.add_holder(first.key, first.issued, attempt);
        assert_eq!((ledger.receipts[0].standing, ledger.receipts[0].holders.len()), (standing, MAX_HOLDERS));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_size_is_never_underestimated(name in "(?s).{0,8}", by: i64, values: Vec<String>, copies in 1..20_usize) {
        let list = BTreeMap::from([(name.as_str().into(), values)]);
        let effect = Effect { counted: [(name.into(), by)].into(), added: list.clone(), deleted: list };
        let mut ledger = Ledger { receipts: vec![receipt(effect.clone()); copies - 1] };
        let mut with_new = ledger.clone();
        with_new.receipts.push(receipt(effect.clone()));
        prop_assert!(!eviction::has_room(&ledger, &receipt(effect), with_new.write(AS_LEFT).unwrap().len() - 1, NOW));
        ledger.lower_to(Standing::Sealed);
        for receipt in ledger.receipts.iter().chain(&with_new.receipts) {
            prop_assert!(serde_json::to_string(receipt).unwrap().len() < receipt.size());
        }
    }
}
