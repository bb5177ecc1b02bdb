//! A reader whose TLS handshake counts against the budget: an unauthenticated peer can send 64 KiB of one and then
//! stall.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    net::tcp::OwnedReadHalf,
};

use super::budget::{Budget, Reservation};

pub struct Metered {
    tcp: OwnedReadHalf,
    handshake: Option<(Arc<Budget>, Reservation)>,
}

impl Metered {
    pub fn new(tcp: OwnedReadHalf, budget: Arc<Budget>) -> Self {
        Self { tcp, handshake: Some((budget, Reservation::default())) }
    }

    pub fn end_handshake(&mut self) {
        if let Some((budget, mut reservation)) = self.handshake.take() {
            budget.release_handshake(&mut reservation);
        }
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        self.end_handshake();
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.tcp).poll_read(cx, buffer))?;
        let Some((budget, reservation)) = &mut self.handshake else { return Poll::Ready(Ok(())) };
        let charged = budget.charge_handshake(reservation, buffer.filled().len() - before);
        Poll::Ready(charged.map_err(|limit| io::Error::new(io::ErrorKind::InvalidData, limit)))
    }
}
