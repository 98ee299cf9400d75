//! Listening to a hub's event stream.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use tokio::sync::watch;

use super::RemoteForge;
use crate::forge::Interest;

/// The hub sends a comment every 15 seconds.
const SILENCE: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The stream only says when to look. It also does so as it opens and as it breaks, so that nothing is missed.
pub fn listen(hub: RemoteForge, interest: Interest) -> watch::Receiver<()> {
    let (bell, signal) = watch::channel(());
    tokio::spawn(async move {
        let keep_listening = async {
            let mut pause = FIRST_PAUSE;
            loop {
                if relay(&hub, interest, &bell).await.is_some() {
                    bell.send_replace(());
                    pause = FIRST_PAUSE;
                }
                tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        };
        tokio::select! {
            () = bell.closed() => {}
            () = keep_listening => {}
        }
    });
    signal
}

/// Returns when the stream ends, and with nothing if it never began.
async fn relay(hub: &RemoteForge, interest: Interest, bell: &watch::Sender<()>) -> Option<()> {
    let request = hub.wire.get(&format!("/api/events?only={interest}")).ok()?;
    let request =
        hub.own_identity().await.ok()?.into_iter().fold(request, |it, own| it.bearer_auth(own.token.expose()));
    let response = request.send().await.ok().filter(|response| response.status().is_success())?;
    let chunks = futures_util::stream::unfold(response, async |mut response| {
        let chunk = tokio::time::timeout(SILENCE, response.chunk()).await.ok()?.transpose()?;
        Some((chunk, response))
    });
    let mut events = std::pin::pin!(chunks.eventsource());
    while let Some(Ok(_)) = events.next().await {
        bell.send_replace(());
    }
    Some(())
}
