//! ureq sends a request's head and body apart, which wakes the other side twice. This sends them together.

use std::time::Instant;

use ureq::{
    Error,
    unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport},
};

#[derive(Debug)]
pub struct Joining;

#[derive(Debug)]
pub struct Joined<Inner> {
    inner: Inner,
    unsent: Vec<u8>,
    has_just_read: bool,
}

impl<Inner: Transport> Connector<Inner> for Joining {
    type Out = Joined<Inner>;

    fn connect(
        &self,
        _: &ConnectionDetails,
        chained: Option<Inner>,
    ) -> Result<Option<Self::Out>, Error> {
        Ok(chained.map(|inner| Joined {
            inner,
            unsent: Vec::new(),
            has_just_read: false,
        }))
    }
}

impl<Inner: Transport> Transport for Joined<Inner> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        self.unsent
            .extend_from_slice(&self.inner.buffers().output()[..amount]);
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let started = Instant::now();
        let time_left = || NextTimeout {
            after: timeout.after.saturating_sub(started.elapsed()).into(),
            ..timeout
        };
        for part in std::mem::take(&mut self.unsent).chunks(self.inner.buffers().output().len()) {
            self.inner.buffers().output()[..part.len()].copy_from_slice(part);
            self.inner.transmit_output(part.len(), time_left())?;
        }
        self.has_just_read = true;
        self.inner.await_input(time_left())
    }

    /// ureq asks when it puts a connection by, and again before it reuses it. Only the second needs the system.
    fn is_open(&mut self) -> bool {
        std::mem::take(&mut self.has_just_read) || self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
