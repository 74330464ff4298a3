//! Accepting connections up to a limit, and closing those that make no calls.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::stream::{self, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep};
use tonic::transport::server::Connected;

use crate::metrics::Metrics;
use crate::{Limits, lock};

/// A shorter write may be just the answer to a ping, which is no reason to keep a connection.
const MIN_PAYLOAD: usize = 1024;

/// Whether a connection is in use. Bytes that arrive don't count, or a peer could keep it by dripping them.
#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<(usize, Instant)>>);

/// A call that is running.
pub(crate) struct Call(Activity);

impl Activity {
    pub fn call(&self) -> Call {
        lock(&self.0).0 += 1;
        Call(self.clone())
    }

    /// When it was last in use.
    fn last(&self) -> Instant {
        let (calls, last) = *lock(&self.0);
        if calls > 0 { Instant::now() } else { last }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        *state = (state.0 - 1, Instant::now());
    }
}

pub(crate) struct Connection {
    stream: TcpStream,
    activity: Activity,
    idle: Duration,
    alarm: Pin<Box<Sleep>>,
    metrics: Arc<Metrics>,
}

/// One over the limit is closed at once, so that its client can try another replica.
pub(crate) fn accept(
    listener: TcpListener,
    limits: Limits,
    metrics: Arc<Metrics>,
) -> impl Stream<Item = io::Result<Connection>> {
    stream::unfold((listener, metrics), move |(listener, metrics)| async move {
        loop {
            match listener.accept().await {
                Ok(_) if metrics.connections.get() >= limits.connections as i64 => {
                    metrics.refused("too-many-connections")
                }
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    metrics.connections.inc();
                    let activity = Activity(Arc::new(Mutex::new((0, Instant::now()))));
                    let alarm = Box::pin(tokio::time::sleep(limits.idle));
                    let connection =
                        Connection { stream, activity, idle: limits.idle, alarm, metrics: metrics.clone() };
                    return Some((Ok(connection), (listener, metrics)));
                }
                Err(error) => {
                    // Most likely there are no file descriptors left, until some connection ends.
                    tracing::warn!("can't accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}

impl Connection {
    /// What to do when the stream would block: go on waiting, unless it has been idle for too long.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        loop {
            ready!(self.alarm.as_mut().poll(context));
            match self.activity.last().checked_add(self.idle) {
                Some(deadline) if deadline <= Instant::now() => {
                    return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
                }
                Some(deadline) => self.alarm.as_mut().reset(deadline),
                None => return Poll::Pending,
            }
        }
    }

    fn wrote(&mut self, written: Poll<io::Result<usize>>, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        match written {
            Poll::Pending => return self.wait(context),
            Poll::Ready(Ok(MIN_PAYLOAD..)) => drop(self.activity.call()),
            Poll::Ready(_) => {}
        }
        written
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.metrics.connections.dec();
    }
}

impl Connected for Connection {
    type ConnectInfo = Activity;

    fn connect_info(&self) -> Activity {
        self.activity.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.stream).poll_read(context, buffer) {
            Poll::Pending => self.wait(context),
            read => read,
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.wrote(written, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.wrote(written, context)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
