//! The engine as the fleet's thread sees it.

use futures_util::future::BoxFuture;

use super::Handle;
use super::task::Driver;
use crate::engine::ENGINE;
use crate::fleet::MemberEngine;
use crate::model::{FleetReport, FleetStatus, Report};
use crate::os;

impl MemberEngine for Handle {
    fn report(&self, report: FleetReport, status: Option<FleetStatus>) -> BoxFuture<'_, ()> {
        let apply = move |driver: &mut Driver| {
            driver.engine.step(os::now(), ENGINE, |engine| engine.report(Report::Fleet(report)));
            driver.asks.may_have_changed = true;
            let error = |status: &Option<FleetStatus>| status.as_ref().and_then(FleetStatus::warning);
            match error(&status) {
                new if new == error(&driver.warnings.fleet) => {}
                Some(new) => tracing::warn!("{new}"),
                None => tracing::info!("the fleet's database no longer fails"),
            }
            if driver.warnings.fleet != status {
                driver.warnings.fleet = status;
                driver.publish_source();
            }
        };
        Box::pin(self.until_committed(apply))
    }
}
