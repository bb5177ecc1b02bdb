//! What a burst costs the control plane, which is what limits its rate.

use std::time::Duration;

use anyhow::Result;
use rig::ControlPlane;

use crate::duration::millis;

/// A reading of the control plane's meters.
pub struct ControlPlaneCost {
    cpu: Duration,
    conflicts: f64,
}

impl ControlPlaneCost {
    pub async fn begin(plane: &ControlPlane) -> Result<Self> {
        // A scrape takes CPU too, so it stays outside the two readings.
        let conflicts = conflicts(plane).await?;
        Ok(Self { cpu: plane.cpu_time()?, conflicts })
    }

    /// Milliseconds of CPU for each of `allocations`, and conflicts for each hundred.
    pub async fn end(self, plane: &ControlPlane, allocations: usize) -> Result<[f64; 2]> {
        let cpu = millis(plane.cpu_time()? - self.cpu);
        Ok([cpu, (conflicts(plane).await? - self.conflicts) * 100.0].map(|total| total / allocations as f64))
    }
}

async fn conflicts(plane: &ControlPlane) -> Result<f64> {
    Ok(plane.metrics().await?.sum("apiserver_request_total", &[("resource", "gameservers"), ("code", "409")]))
}
