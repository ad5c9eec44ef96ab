//! An async service: one task takes logins, and another awaits the alerts through a channel.

use lisep::{Config, Engine, Error, Handle, WhenFull};
use serde::{Deserialize, Serialize};

const RULE: &str = "EACH SEQ(Login(NOT ok){3,} failed, Login(ok) passed) CONSUME DELETE WHERE [user] WITHIN 1 min
    DO SELECT user, COUNT(failed) AS tries";
const USERS: u32 = 5000;

#[derive(Serialize)]
struct Login {
    user: u32,
    ok: bool,
}

#[derive(Deserialize)]
struct Alert {
    user: u32,
    tries: u32,
}

/// A full queue must not block the runtime's thread, which the alerts need too.
async fn send(engine: &Handle, login: Login) -> Result<(), Error> {
    loop {
        match engine.try_send_event("Login", &login) {
            Err(Error::Full) => tokio::task::yield_now().await,
            outcome => return outcome,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let engine = Engine::init(Config::default())?;
    let id = engine.create_statement(RULE, [], None)?;
    let mut alerts = engine.subscribe(&id, 16, WhenFull::Block)?;
    let pager = tokio::spawn(async move {
        let mut paged = Vec::new();
        while let Some(row) = alerts.recv_async().await {
            paged.push(row.deserialize::<Alert>()?);
        }
        Ok::<_, Error>(paged)
    });

    for user in 0..USERS {
        for ok in [false, false, user % 2 == 1, true] {
            send(&engine, Login { user, ok }).await?;
        }
    }
    tokio::task::spawn_blocking(move || engine.clean_up()).await??;

    let paged = pager.await??;
    println!("{} alerts", paged.len());
    assert!(paged.iter().map(|alert| (alert.user, alert.tries)).eq((0..USERS).step_by(2).map(|user| (user, 3))));
    Ok(())
}
