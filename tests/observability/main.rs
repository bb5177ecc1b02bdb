//! What an operator sees: the status page in a browser, `usher status`, help, traces in a collector, and metrics,
//! alerts and the dashboard in Prometheus. Also the manual's reference tables, against the code.

mod admin_port;
mod certificates;
mod collector;
mod deletion;
mod endpoints;
mod help;
mod metrics_page;
mod monitoring;
mod page;
mod regions;
mod settings_page;
mod support;
mod terminal;
mod traces;
