use std::sync::Arc;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Passes TCP on to a server, and breaks connections at a chosen byte. It ends with this value.
#[derive(Debug)]
pub struct Relay {
    url: String,
    state: Arc<watch::Sender<State>>,
    _task: JoinSet<()>,
}

#[derive(Debug, Default)]
struct State {
    /// How many more bytes of the server's may pass, if that is limited.
    allowance: Option<usize>,
}

impl State {
    fn is_cut(&self) -> bool {
        self.allowance == Some(0)
    }
}

impl Relay {
    /// Starts one in front of the server at `url`.
    pub async fn to(url: &str) -> Self {
        let (scheme, server) = url.split_once("://").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (state, mut task) = (Arc::new(watch::Sender::default()), JoinSet::new());
        task.spawn(accept(listener, server.into(), state.clone()));
        Self { url, state, _task: task }
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Lets this many more bytes reach clients, and from then on closes every connection.
    pub fn cut_after(&self, bytes: usize) {
        self.state.send_modify(|state| state.allowance = Some(bytes));
    }

    /// Waits until that has happened.
    pub async fn until_cut(&self) {
        crate::patiently("a cut", self.state.subscribe().wait_for(State::is_cut)).await.unwrap();
    }

    /// Passes everything again.
    pub fn mend(&self) {
        self.state.send_modify(|state| state.allowance = None);
    }
}

async fn accept(listener: TcpListener, server: String, state: Arc<watch::Sender<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(relay(client, server.clone(), state.clone()));
    }
}

async fn relay(
    mut client: TcpStream,
    server: String,
    state: Arc<watch::Sender<State>>,
) -> io::Result<()> {
    let (mut server, mut changes) = (TcpStream::connect(server).await?, state.subscribe());
    let ((mut requests, mut to_client), (mut responses, mut to_server)) =
        (client.split(), server.split());
    let downstream = async {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let read = responses.read(&mut buffer).await?;
            let passing = state.borrow().allowance.map_or(read, |left| left.min(read));
            if passing == 0 {
                return Ok(());
            }
            to_client.write_all(&buffer[..passing]).await?;
            state.send_modify(|it| it.allowance = it.allowance.map(|n| n.saturating_sub(passing)));
        }
    };
    tokio::select! {
        ended = downstream => ended,
        ended = io::copy(&mut requests, &mut to_server) => ended.map(drop),
        _ = changes.wait_for(State::is_cut) => Ok(()),
    }
}
