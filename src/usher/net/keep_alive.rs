//! Keeps a quiet HTTP/1.1 connection open while its call waits, since load balancers cut those.
//!
//! HTTP/1.1 has no ping, and common clients take an interim response for the answer or for an error. A TLS 1.3 key
//! update is traffic to a balancer, and nothing to the client's HTTP library.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};
use tokio_rustls::server::TlsStream;

use super::call::Activity;

/// Half of the 60 s that most balancers allow. Go's client takes 16 key updates in a row, which is eight minutes.
pub const INTERVAL: Duration = Duration::from_secs(30);

pub struct KeptAlive<S> {
    stream: TlsStream<S>,
    activity: Arc<Activity>,
    last_traffic: Instant,
    timer: Pin<Box<Sleep>>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> KeptAlive<S> {
    pub fn new(stream: TlsStream<S>, activity: Arc<Activity>) -> Self {
        Self { stream, activity, last_traffic: Instant::now(), timer: Box::pin(sleep(INTERVAL)) }
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) {
        while self.timer.as_mut().poll(cx).is_ready() {
            if self.last_traffic.elapsed() >= INTERVAL {
                self.last_traffic = Instant::now();
                // It fails before TLS 1.3. A connection that cannot be written to is found out by its next read.
                if self.activity.in_progress() > 0 && self.stream.get_mut().1.refresh_traffic_keys().is_ok() {
                    let _ = Pin::new(&mut self.stream).poll_flush(cx);
                }
            }
            self.timer.as_mut().reset(self.last_traffic + INTERVAL);
        }
    }
}

/// hyper goes on reading while a call is in progress, to notice a client that leaves.
impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for KeptAlive<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        match read {
            _ if self.activity.is_http2.load(Relaxed) => {}
            Poll::Ready(_) => self.last_traffic = Instant::now(),
            Poll::Pending => self.poll_timer(cx),
        }
        read
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for KeptAlive<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
