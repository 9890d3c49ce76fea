//! A gateway with the engine inside it. One of its runs aborts while it holds a lock.

use unstuck::{Host, Registration};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let home = std::env::args().nth(1).ok_or("usage: embed HOME")?;
    let host = Host::start(home)?;
    let client = host.client()?;

    let doomed = client.register(&Registration::new("chat 1")).await?;
    println!("chat 1 has token {}", doomed.lock("transcript").await?);
    let task = tokio::spawn(async move {
        let _run = doomed;
        std::future::pending::<()>().await;
    });
    // Aborting the task drops its handle, which ends the run and frees the lock.
    task.abort();

    let next = client.register(&Registration::new("chat 2")).await?;
    println!("chat 2 has token {}", next.lock("transcript").await?);
    next.end(Ok(())).await?;
    Ok(())
}
