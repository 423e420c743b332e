//! Being asked to stop.

use std::io;

/// Starts listening at once. The future gives the exit code that a shell would report.
#[cfg(unix)]
pub(crate) fn interruption() -> io::Result<impl Future<Output = u8>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    })
}

#[cfg(windows)]
pub(crate) fn interruption() -> io::Result<impl Future<Output = u8>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        130
    })
}

/// Waits until the reader of stdout has gone, which a quiet watch would not learn by writing.
pub(crate) async fn stdout_closed() {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, poll};

        let closed = tokio::task::spawn_blocking(|| {
            let stdout = io::stdout();
            // Errors and hang-ups are reported without being asked for.
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            _ = rustix::io::retry_on_intr(|| poll(&mut watched, None));
            watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
        });
        if closed.await.unwrap_or(false) {
            return;
        }
    }
    std::future::pending().await
}
