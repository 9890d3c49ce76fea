//! A gateway beside a running engine. It asks the guard before it fires, and stops when told to.

use std::time::Duration;

use unstuck::{Client, Registration, RunHandle, Span};

#[tokio::main(flavor = "current_thread")]
async fn main() -> unstuck::Result<()> {
    let client = Client::from_env()?;
    let mut registration = Registration::new("digest");
    registration.limits.stall = Some(Span::secs(60));

    let Some(run) = client.fire("hourly digest", &registration).await? else {
        println!("skipped: the last fire is still running");
        return Ok(());
    };
    tokio::select! {
        result = work(&run) => result?,
        result = run.stop_requested() => result.map(|()| println!("told to stop"))?,
    }
    run.end(Ok(())).await
}

async fn work(run: &RunHandle) -> unstuck::Result<()> {
    run.lock("digest.db").await?;
    for page in 1..=600 {
        run.beat(Some(&format!("page {page}"))).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
