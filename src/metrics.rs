//! What the server measures about itself, in the form that Prometheus reads.

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    budget::{Budget, Usage},
    model::Reason,
};

type Label = [(&'static str, &'static str); 1];

pub(crate) struct Metrics {
    pub(crate) readings: Counter,
    pub(crate) series: Gauge,
    pub(crate) queue_bytes: Gauge,
    pub(crate) streams: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) loads: Counter,
    pub(crate) evictions: Counter,
    pub(crate) nodes: Gauge,
    pub(crate) shards: Gauge,
    pub(crate) takeovers: Counter,
    pub(crate) rejoins: Counter,
    pub(crate) commit_seconds: Histogram,
    pub(crate) query_seconds: Histogram,
    refusals: Family<Label, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        // From 50 µs to 6.5 s.
        let latency = || Histogram::new(exponential_buckets(50e-6, 2.0, 18));
        Self {
            readings: Counter::default(),
            series: Gauge::default(),
            queue_bytes: Gauge::default(),
            streams: Gauge::default(),
            connections: Gauge::default(),
            loads: Counter::default(),
            evictions: Counter::default(),
            nodes: Gauge::default(),
            shards: Gauge::default(),
            takeovers: Counter::default(),
            rejoins: Counter::default(),
            commit_seconds: latency(),
            query_seconds: latency(),
            refusals: Family::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn refused(&self, reason: Reason) {
        self.refusals.get_or_create(&[("reason", reason.as_str())]).inc();
    }

    /// All the metrics, in the OpenMetrics text format.
    pub(crate) fn scrape(&self, budget: &Budget) -> String {
        let Usage { series, status, retained, transient } = *budget.usage();
        let series = series + status;
        let gauge = |bytes: usize| {
            let gauge = Gauge::default();
            gauge.set(bytes as i64);
            gauge
        };
        let mut registry = Registry::with_prefix("exceed");
        for (name, help, gauge) in [
            ("series", "Stored series", &self.series),
            ("data_bytes", "Memory held by series and streams", &gauge(series + retained)),
            (
                "data_budget_bytes",
                "Memory that stored series may hold",
                &gauge(budget.series_limit()),
            ),
            (
                "memory_bytes",
                "Memory reserved for everything",
                &gauge(series + retained + transient),
            ),
            ("memory_budget_bytes", "Memory that may be reserved", &gauge(budget.capacity())),
            ("queue_bytes", "Writes waiting for the actor or the disk", &self.queue_bytes),
            ("open_streams", "Open Observe streams", &self.streams),
            ("open_connections", "Open connections", &self.connections),
            ("cluster_nodes", "Nodes in the cluster", &self.nodes),
            ("shards_owned", "Shards that this node owns", &self.shards),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry.register("readings", "Readings stored or corrected", self.readings.clone());
        registry.register("loads", "Series read back from the store", self.loads.clone());
        registry.register("evictions", "Series cut short in memory", self.evictions.clone());
        registry.register(
            "takeovers",
            "Shards taken from an earlier owner",
            self.takeovers.clone(),
        );
        registry.register("rejoins", "Times that it gave up its shards", self.rejoins.clone());
        registry.register("refusals", "Refused calls, by reason", self.refusals.clone());
        registry.register("commit_seconds", "Time of a commit", self.commit_seconds.clone());
        registry.register("query_seconds", "Time of a batch of counts", self.query_seconds.clone());
        let mut page = String::new();
        encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

/// Holds a gauge higher by some amount while it lives.
pub(crate) struct GaugeGuard(Gauge, i64);

impl GaugeGuard {
    pub(crate) fn new(gauge: &Gauge, amount: usize) -> Self {
        gauge.inc_by(amount as i64);
        Self(gauge.clone(), amount as i64)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec_by(self.1);
    }
}
