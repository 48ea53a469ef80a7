//! The functions that tell the time. DataFusion's own become constants when a query is planned.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::Utc;
use datafusion_common::ScalarValue;
use datafusion_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

pub(super) const UTC: &str = "+00:00";
const NANOS_A_DAY: i64 = 24 * 60 * 60 * 1_000_000_000;

/// Nanoseconds since 1970. It stands still during a batch, so that a row sees one time.
#[derive(Clone, Default)]
pub(super) struct Clock(Arc<AtomicI64>);

impl Clock {
    pub(super) fn advance(&self) {
        self.0.store(Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX), Ordering::Relaxed);
    }

    pub(super) fn functions(&self) -> [ScalarUDF; 3] {
        let now = |nanos| ScalarValue::TimestampNanosecond(Some(nanos), Some(UTC.into()));
        let date = |nanos: i64| ScalarValue::Date32(Some(nanos.div_euclid(NANOS_A_DAY) as i32));
        let time = |nanos: i64| ScalarValue::Time64Nanosecond(Some(nanos.rem_euclid(NANOS_A_DAY)));
        [
            self.function("now", now).with_aliases(["current_timestamp"]),
            self.function("current_date", date).with_aliases(["today"]),
            self.function("current_time", time),
        ]
    }

    fn function(&self, name: &str, show: fn(i64) -> ScalarValue) -> ScalarUDF {
        let clock = self.clone();
        let read = move |_: &[ColumnarValue]| Ok(show(clock.0.load(Ordering::Relaxed)).into());
        create_udf(name, Vec::new(), show(0).data_type(), Volatility::Volatile, Arc::new(read))
    }
}
