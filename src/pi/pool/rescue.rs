//! Moves a session to a worker of its own when the one that it shared dies, unless that could repeat a tool call.
//!
//! It happens once, and whoever holds the session sees only a note in the receipt.

use std::fs::{self, File};
use std::mem;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::trail::{Recovery, Trail};
use crate::events::{HelperReport, Signal};
use crate::pi::channel::Channel;
use crate::pi::launch::Launch;
use crate::pi::process::PiProcess;
use crate::pi::session::{ChildCommand, ChildEvent};
use crate::pi::start::start_alone;
use crate::store::{blocking, is_absent};
use crate::tree::Exit;

const NOTE: &str = "The process that this child shared was lost, so it went on in one of its own.";

pub struct Rescue {
    whereabouts: Whereabouts,
    launch: Launch,
    file: PathBuf,
    /// The length of the file before the session was opened.
    earlier_bytes: u64,
    trail: Trail,
}

/// Each `exit` is that of the shared worker, which is what the child is said to have died of if the move fails.
enum Whereabouts {
    Shared,
    Moving {
        starting: BoxFuture<'static, Option<PiProcess>>,
        exit: Exit,
    },
    /// The new worker has been sent the prompt with this id. Other commands wait for its response.
    Restarting {
        prompt: String,
        exit: Exit,
    },
    Alone,
    Lost(Exit),
}

impl Rescue {
    /// Call it before the session is opened.
    pub async fn new(launch: &Launch, file: &Path) -> Self {
        let path = file.to_owned();
        Self {
            whereabouts: Whereabouts::Shared,
            launch: launch.clone(),
            file: file.to_owned(),
            earlier_bytes: blocking(move || fs::metadata(path).map_or(0, |file| file.len())).await,
            trail: Trail::default(),
        }
    }

    pub fn send(&mut self, channel: &mut dyn Channel, id: &str, command: &ChildCommand) {
        match self.whereabouts {
            Whereabouts::Alone => return channel.rpc().command(id, command),
            Whereabouts::Shared => channel.rpc().command(id, command),
            Whereabouts::Moving { .. } | Whereabouts::Restarting { .. } | Whereabouts::Lost(_) => {}
        }
        self.trail.note_command(id, command);
    }

    /// Puts the new worker in the place of `channel`. Cancel-safe.
    pub async fn next(&mut self, channel: &mut Box<dyn Channel>) -> ChildEvent {
        loop {
            match &mut self.whereabouts {
                Whereabouts::Shared => match channel.next().await {
                    ChildEvent::Gone(exit) if channel.has_lost_its_worker() => {
                        if self.lose_worker(&mut **channel, exit) == Recovery::Settle {
                            return ChildEvent::Signal(Signal::Settled);
                        }
                    }
                    event => {
                        if let ChildEvent::Signal(signal) = &event {
                            self.trail.note_signal(signal);
                        }
                        return event;
                    }
                },
                Whereabouts::Moving { starting, exit } => {
                    let exit = exit.clone();
                    match starting.await.filter(|_| !self.trail.forbids_restart()) {
                        Some(process) => self.restart(channel, process, exit),
                        None => self.whereabouts = Whereabouts::Lost(exit),
                    }
                }
                Whereabouts::Restarting { prompt, exit } => {
                    let event = channel.next().await;
                    match &event {
                        ChildEvent::Signal(Signal::Response(response)) if response.id != *prompt => {}
                        ChildEvent::Signal(Signal::Response(response))
                            if response.success && !response.was_handled() =>
                        {
                            self.settle_in(&mut **channel);
                        }
                        ChildEvent::Signal(Signal::Response(_)) => self.whereabouts = Whereabouts::Lost(exit.clone()),
                        _ => {}
                    }
                    return event;
                }
                Whereabouts::Alone => return channel.next().await,
                Whereabouts::Lost(exit) => return ChildEvent::Gone(exit.clone()),
            }
        }
    }

    fn lose_worker(&mut self, channel: &mut dyn Channel, exit: Exit) -> Recovery {
        let recovery = self.trail.recovery(channel.rpc().collector.activity.tool.is_some());
        let starting = |keep_bytes| start(self.launch.clone(), self.file.clone(), keep_bytes).boxed();
        self.whereabouts = match recovery {
            Recovery::End | Recovery::Settle => Whereabouts::Lost(exit),
            Recovery::GoOn => Whereabouts::Moving { starting: starting(None), exit },
            // The task is sent again, so the file must not hold it already.
            Recovery::BeginAgain => Whereabouts::Moving { starting: starting(Some(self.earlier_bytes)), exit },
        };
        recovery
    }

    fn restart(&mut self, channel: &mut Box<dyn Channel>, mut process: PiProcess, exit: Exit) {
        // The line and the reply that the worker had begun will never end.
        let collector = &mut channel.rpc().collector;
        collector.feed(b"\n");
        collector.take_draft();
        collector.signals.push_back(Signal::Helper(HelperReport::Note(NOTE.to_owned())));
        mem::swap(collector, &mut process.rpc.collector);
        for order in mem::take(&mut self.trail.standing_orders) {
            process.rpc.command("", &ChildCommand::Order(order));
        }
        let (prompt, command) = self.trail.take_restart();
        process.rpc.command(&prompt, &command);
        *channel = Box::new(process);
        self.whereabouts = Whereabouts::Restarting { prompt, exit };
    }

    fn settle_in(&mut self, channel: &mut dyn Channel) {
        for (id, command) in mem::take(&mut self.trail.unanswered) {
            channel.rpc().command(&id, &command);
        }
        self.whereabouts = Whereabouts::Alone;
    }
}

async fn start(launch: Launch, file: PathBuf, keep_bytes: Option<u64>) -> Option<PiProcess> {
    let path = file.clone();
    let cut = move |bytes| File::options().write(true).open(path).and_then(|file| file.set_len(bytes));
    if let Some(bytes) = keep_bytes
        && blocking(move || cut(bytes)).await.is_err_and(|error| !is_absent(&error))
    {
        return None;
    }
    start_alone(&launch, Some(&file), None, &CancellationToken::new()).await.ok().map(|(process, _)| process)
}
