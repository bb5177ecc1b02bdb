//! Agones' feature gates, in its `Name=true&Other=false` syntax.

use std::str::FromStr;

use strum::IntoEnumIterator as _;

/// A gate that changes what usher does, spelled as Agones spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum Gate {
    CountsAndLists,
    FleetAutoscaleRequestMetaData,
    PlayerAllocationFilter,
    PlayerTracking,
    ScheduledAutoscaler,
    SidecarContainers,
    WasmAutoscaler,
}

impl Gate {
    fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// Which gates are on. The default is Agones 1.60's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates(u8);

impl Gates {
    pub fn enabled(self, gate: Gate) -> bool {
        self.0 & gate.bit() != 0
    }

    #[must_use]
    pub fn with(self, gate: Gate, on: bool) -> Self {
        Self(if on { self.0 | gate.bit() } else { self.0 & !gate.bit() })
    }

    /// Every gate with its value, as a sidecar's `FEATURE_GATES` takes it.
    pub fn to_query(self) -> String {
        Vec::from_iter(Gate::iter().map(|gate| format!("{gate}={}", self.enabled(gate)))).join("&")
    }
}

impl Default for Gates {
    fn default() -> Self {
        Self(0)
            .with(Gate::CountsAndLists, true)
            .with(Gate::FleetAutoscaleRequestMetaData, true)
            .with(Gate::ScheduledAutoscaler, true)
            .with(Gate::SidecarContainers, true)
    }
}

impl FromStr for Gates {
    type Err = String;

    /// Unknown names pass: every Agones release adds and retires gates, and usher is handed their lists.
    /// Commas separate too, as they do in Kubernetes' own `--feature-gates`.
    fn from_str(query: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        for entry in query.split(['&', ',']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let malformed = || format!("feature gate {entry:?} must be written as Name=true or Name=false");
            let (name, value) = entry.split_once('=').ok_or_else(malformed)?;
            let on = parse_bool(value).map_err(|_| malformed())?;
            if let Some(gate) = Gate::iter().find(|gate| gate.to_string().eq_ignore_ascii_case(name.trim())) {
                gates = gates.with(gate, on);
            }
        }
        Ok(gates)
    }
}

/// Reads a boolean in any spelling that Go's programs or YAML authors use.
pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "on" => Ok(true),
        "false" | "f" | "0" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_gates_change_and_the_rest_keep_their_defaults() {
        let expected = Gates::default().with(Gate::PlayerTracking, true).with(Gate::CountsAndLists, false);
        for query in [
            "PlayerTracking=true&CountsAndLists=false",
            " playertracking = True , CountsAndLists=0,",
            "SafeToEvict=false&PlayerTracking=true&CountsAndLists=false&FromTheFuture=true",
            &expected.to_query(),
        ] {
            assert_eq!(query.parse::<Gates>().unwrap(), expected, "{query}");
        }
        assert_eq!("".parse::<Gates>().unwrap(), Gates::default());
    }

    #[test]
    fn a_gate_without_a_boolean_is_refused_by_name() {
        for query in ["PlayerTracking", "PlayerTracking=", "PlayerTracking=maybe"] {
            assert!(query.parse::<Gates>().unwrap_err().to_string().contains(query));
        }
    }
}
