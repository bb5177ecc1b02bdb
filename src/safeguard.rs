//! The rules that usher's promises rest on, by name.
//!
//! Outside tests they are always on and compile to nothing. The simulation switches off one at a time, to
//! show that it would notice the loss of each.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// A write holds only if the server has not changed since it was read.
    ConditionalWrite,
    /// A conflict after a lost reply may be with our own write, so the watch decides.
    RecogniseOwnWrite,
    /// A key that has a receipt gets the same server again.
    Replay,
    /// A keyed request looks for an earlier write of its key before it answers.
    AwaitOwnWrite,
    /// An allocation is undone only when its last holder gives it up.
    LastHolder,
    /// Nothing is undone once the game has acted.
    Seal,
    /// A receipt from an earlier match is not replayed.
    End,
    /// A server is shut down only if no one else has been allocated on it.
    SoleOccupant,
    /// An attempt with an unknown outcome is revoked.
    RevokeUnknown,
    /// A revocation outlasts its call, for an attempt that arrives late.
    RememberRevocation,
    /// An unkeyed allocation whose caller has left is undone.
    TakeBack,
    /// An acknowledgement counts only if it names this allocation.
    FreshAnswer,
    /// A server whose game does not acknowledge is given up.
    GiveUpSilent,
    /// A release waits for the sidecar's word that no player has come.
    AskSidecar,
    /// A waiting request ends when its caller leaves.
    LeaveQueue,
}

impl Safeguard {
    pub fn is_on(self) -> bool {
        #[cfg(test)]
        if SWITCHED_OFF.get() == Some(self) {
            return false;
        }
        true
    }
}

#[cfg(test)]
thread_local! {
    pub static SWITCHED_OFF: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}
