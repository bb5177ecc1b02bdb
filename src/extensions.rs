//! Admission webhooks and the aggregated allocation API.
