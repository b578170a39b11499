//! Threads that take commands, and whose log lines carry the app's id.

use std::{io, thread};

use crossbeam_channel::{Receiver, Sender};
use weir_kafka::Waker;

pub fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    let span = tracing::Span::current();
    thread::Builder::new().name(name.to_owned()).spawn(move || span.in_scope(run))
}

/// A thread that polls a consumer between commands. Dropping this stops it and waits for it.
pub struct Poller<C> {
    commands: Option<Sender<C>>,
    waker: Waker,
    thread: Option<thread::JoinHandle<()>>,
}

impl<C: Send + 'static> Poller<C> {
    /// `run` must return once its channel is disconnected.
    pub fn start(
        name: &str,
        waker: Waker,
        run: impl FnOnce(Receiver<C>) + Send + 'static,
    ) -> io::Result<Self> {
        let (commands, received) = crossbeam_channel::unbounded();
        Ok(Self { commands: Some(commands), waker, thread: Some(spawn(name, move || run(received))?) })
    }

    pub fn send(&self, command: C) {
        if self.commands.as_ref().is_some_and(|commands| commands.send(command).is_ok()) {
            self.waker.wake();
        }
    }

    /// Waits until the thread drops the `Done` that the command carries.
    pub fn call(&self, command: impl FnOnce(Done) -> C) {
        let (done, finished) = crossbeam_channel::bounded(0);
        self.send(command(Done { _sender: done }));
        let _ = finished.recv();
    }
}

pub struct Done {
    _sender: Sender<()>,
}

impl<C> Drop for Poller<C> {
    fn drop(&mut self) {
        self.commands = None;
        self.waker.wake();
        self.thread.take().map(thread::JoinHandle::join);
    }
}

/// Runs jobs that wait for Kafka or the disk. Dropping it discards those that have not begun, and
/// waits for the others.
pub struct Pool {
    jobs: Option<Sender<Job>>,
    queued: Receiver<Job>,
    threads: Vec<thread::JoinHandle<()>>,
}

type Job = Box<dyn FnOnce() + Send>;

impl Pool {
    pub fn start(name: &str, threads: usize) -> io::Result<Self> {
        let (jobs, queued) = crossbeam_channel::unbounded::<Job>();
        let start = |_| {
            let queued = queued.clone();
            spawn(name, move || queued.into_iter().for_each(|job| job()))
        };
        Ok(Self { threads: (0..threads).map(start).collect::<io::Result<_>>()?, jobs: Some(jobs), queued })
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.jobs = None;
        self.queued.try_iter().for_each(drop);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
