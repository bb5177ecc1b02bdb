//! Keeping a busy server's receipts within a size, by evicting some before they expire.

use jiff::{SignedDuration, Timestamp};

use super::{Effect, HOLDER_SIZE, Ledger, Receipt, Standing};

/// The size that receipts are trimmed to.
pub const MAX_BYTES: usize = 124 << 10;
/// The size that they never pass. The difference is for the holders that replays add.
const CEILING: usize = 128 << 10;
/// The largest effect that one receipt may record.
pub const MAX_EFFECT: usize = 120 << 10;
/// No receipt is evicted sooner.
const MIN_LIFETIME: SignedDuration = SignedDuration::from_secs(30);
/// Twenty joins a second for [`MIN_LIFETIME`], and a tenth more. This many fit however large their effects are,
/// because the older ones are sealed, which drops the effect.
const ASSURED_COUNT: usize = 660;
/// No receipt is sealed to make room sooner. A lost reply is revoked well within it.
const MIN_UNDO: SignedDuration = SignedDuration::from_secs(5);
/// An upper bound on what is stored around the receipts.
const FRAME_SIZE: usize = 128;

/// How a receipt was cut short. Those higher in the list go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Eviction {
    Ended,
    Unkeyed,
    Keyed,
    /// It stays, but can no longer be undone.
    Sealed,
}

impl Eviction {
    fn of(receipt: &Receipt) -> Self {
        match receipt {
            Receipt { standing: Standing::Ended, .. } => Self::Ended,
            Receipt { is_unkeyed: true, .. } => Self::Unkeyed,
            _ => Self::Keyed,
        }
    }
}

pub fn can_hold(effect: &Effect) -> bool {
    effect.size() <= MAX_EFFECT
}

pub(super) fn has_room_for_holder(ledger: &Ledger) -> bool {
    size_of(ledger) + HOLDER_SIZE <= CEILING
}

fn size_of(ledger: &Ledger) -> usize {
    FRAME_SIZE + ledger.receipts.iter().map(Receipt::size).sum::<usize>()
}

/// Whether [`trim`] could bring `ledger` and `new` within `limit` bytes.
pub fn has_room(ledger: &Ledger, new: &Receipt, limit: usize, now: Timestamp) -> bool {
    let kept = || ledger.receipts.iter().filter(|r| r.is_younger(MIN_LIFETIME, now) && !r.is_expired(now));
    let may_seal = kept().count() < ASSURED_COUNT;
    let least = |receipt: &Receipt| {
        if may_seal && can_be_sealed(receipt, now) { receipt.sealed_size() } else { receipt.size() }
    };
    FRAME_SIZE + kept().map(least).sum::<usize>() + new.size() <= limit
}

/// Evicts as few receipts as it takes to come within `limit` bytes, or all that it may. None may have expired.
pub fn trim(ledger: &mut Ledger, limit: usize, now: Timestamp) -> Vec<Eviction> {
    let (mut excess, mut evictions) = (size_of(ledger).saturating_sub(limit), Vec::new());
    for kind in [Eviction::Ended, Eviction::Unkeyed, Eviction::Keyed] {
        ledger.receipts.retain(|receipt| {
            let goes = excess > 0 && Eviction::of(receipt) == kind && !receipt.is_younger(MIN_LIFETIME, now);
            if goes {
                excess = excess.saturating_sub(receipt.size());
                evictions.push(kind);
            }
            !goes
        });
    }
    if ledger.receipts.len() <= ASSURED_COUNT {
        for receipt in &mut ledger.receipts {
            if excess > 0 && can_be_sealed(receipt, now) {
                excess = excess.saturating_sub(receipt.size() - receipt.sealed_size());
                receipt.lower_to(Standing::Sealed);
                evictions.push(Eviction::Sealed);
            }
        }
    }
    evictions
}

fn can_be_sealed(receipt: &Receipt, now: Timestamp) -> bool {
    receipt.effect != Effect::default() && !receipt.is_younger(MIN_UNDO, now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receipt::{
        Digest,
        tests::{AS_LEFT, NOW, receipt},
    };

    fn party(players: usize) -> Effect {
        let added = [("players".into(), vec!["0".repeat(36); players])].into();
        Effect { counted: [("rooms".into(), 1)].into(), added, ..Effect::default() }
    }

    fn issued(at: Timestamp, effect: Effect) -> Receipt {
        let receipt = receipt(effect);
        Receipt {
            issued: at.as_millisecond(),
            lifetime: 600,
            holders: receipt.holders[..1].to_vec(),
            standing: Standing::Reversible,
            is_unkeyed: false,
            ..receipt
        }
    }

    /// Joins for 40 s, and returns how many were refused and how many receipts were sealed.
    fn join(per_second: i64, players: usize) -> (usize, usize) {
        let (mut ledger, mut refused, mut sealed) = (Ledger::default(), 0, 0);
        let mut accepted = Vec::new();
        for step in 0..40 * per_second {
            let now = NOW + SignedDuration::from_millis(step * 1000 / per_second);
            let new = Receipt { is_unkeyed: step % 2 == 0, ..issued(now, party(players)) };
            if !has_room(&ledger, &new, MAX_BYTES, now) {
                refused += 1;
                continue;
            }
            accepted.push(now);
            ledger.receipts.push(new);
            sealed += trim(&mut ledger, MAX_BYTES, now).iter().filter(|e| **e == Eviction::Sealed).count();
            if step % 100 == 0 {
                assert!(ledger.write(AS_LEFT).unwrap().len() <= MAX_BYTES);
                let young = ledger.receipts.iter().filter(|r| r.is_younger(MIN_LIFETIME, now)).count();
                assert_eq!(
                    young,
                    accepted.iter().filter(|at| now.duration_since(**at) < MIN_LIFETIME).count()
                );
            }
        }
        (refused, sealed)
    }

    #[test]
    fn twenty_joins_a_second_are_never_refused_and_only_large_parties_lose_their_undo() {
        assert_eq!(join(20, 1), (0, 0));
        assert!(matches!(join(20, 8), (0, 1..)));
    }

    #[test]
    fn past_that_rate_joins_are_refused_and_no_receipt_is_cut_below_its_minimum() {
        assert!(matches!(join(40, 1), (1.., 0)));
    }

    #[test]
    fn replays_of_every_key_keep_a_full_ledger_under_128_kib() {
        let (mut ledger, key) = (Ledger::default(), |number: usize| Digest::of(&[&number.to_le_bytes()]));
        while has_room(&ledger, &issued(NOW, party(1)), MAX_BYTES, NOW) {
            ledger.receipts.push(Receipt { key: key(ledger.receipts.len()), ..issued(NOW, party(1)) });
        }
        let count = ledger.receipts.len();
        for replay in 0..2 * count {
            let (at, attempt) = (replay % count, key(count + replay));
            ledger.add_holder(key(at), NOW.as_millisecond(), attempt);
            assert!(ledger.receipts[at].holders.contains(&attempt));
        }
        assert!(ledger.write(AS_LEFT).unwrap().len() <= 128 << 10);
    }

    #[test]
    fn ended_receipts_go_first_then_unkeyed_then_the_oldest() {
        let aged = |seconds| issued(NOW - SignedDuration::from_secs(seconds), Effect::default());
        let all = vec![
            aged(90),
            aged(80),
            Receipt { is_unkeyed: true, ..aged(70) },
            Receipt { standing: Standing::Ended, ..aged(60) },
            Receipt { standing: Standing::Ended, ..aged(29) },
        ];
        let order = [Eviction::Ended, Eviction::Unkeyed, Eviction::Keyed, Eviction::Keyed];
        for (room_for, left) in [(5, &[0, 1, 2, 3, 4][..]), (4, &[0, 1, 2, 4]), (2, &[1, 4]), (0, &[4])] {
            let mut ledger = Ledger { receipts: all.clone() };
            let evictions = trim(&mut ledger, FRAME_SIZE + room_for * all[2].size(), NOW);
            assert_eq!(ledger.receipts, left.iter().map(|&at| all[at].clone()).collect::<Vec<_>>());
            assert_eq!(evictions, order[..all.len() - left.len()]);
        }
    }
}
