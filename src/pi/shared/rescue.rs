//! Moves a session to a process of its own when its worker dies, unless that could repeat a tool call.
//!
//! It happens once, and whoever holds the session sees only a note in the receipt.

use std::fs::{self, File};
use std::mem;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::progress::{Progress, Verdict};
use super::session::SharedSession;
use super::worker::Lease;
use crate::events::{Collector, HelperReport, Signal};
use crate::pi::launch::Launch;
use crate::pi::process::PiProcess;
use crate::pi::session::{ChildSession, Closing, Command, Event, Profile};
use crate::pi::start::StartError;
use crate::store::{Answer, blocking, is_absent};
use crate::tree::{Exit, Process};

const NOTE: &str = "The process that this child shared was lost, so it went on in one of its own.";

pub struct Rescuable {
    shared: SharedSession,
    place: Place,
    launch: Launch,
    file: PathBuf,
    /// The length of the file before the session was opened.
    earlier_bytes: u64,
    progress: Progress,
}

enum Place {
    Worker,
    Moving {
        starting: BoxFuture<'static, Option<PiProcess>>,
        exit: Exit,
    },
    /// The process has been sent the prompt with this id. Other commands wait for its response.
    Restarting {
        process: Box<PiProcess>,
        prompt: String,
        exit: Exit,
    },
    Own(Box<PiProcess>),
    Lost(Exit),
}

impl Rescuable {
    pub async fn open(
        lease: Lease,
        launch: &Launch,
        file: &Path,
        cancel: &CancellationToken,
    ) -> Result<Self, StartError> {
        lease.count_call();
        let path = file.to_owned();
        let earlier_bytes = blocking(move || fs::metadata(path).map_or(0, |file| file.len())).await;
        let shared = SharedSession::open(lease, launch, Some(file), cancel).await?;
        let progress = Progress::default();
        Ok(Self {
            shared,
            place: Place::Worker,
            launch: launch.clone(),
            file: file.to_owned(),
            earlier_bytes,
            progress,
        })
    }

    fn current(&mut self) -> &mut dyn ChildSession {
        match &mut self.place {
            Place::Restarting { process, .. } | Place::Own(process) => &mut **process,
            Place::Worker | Place::Moving { .. } | Place::Lost(_) => &mut self.shared,
        }
    }

    /// Decides what follows from the end of the worker.
    fn lose_worker(&mut self, exit: Exit) -> Option<Event> {
        let is_tool_running = self.shared.collector().activity.tool.is_some();
        let verdict = if self.shared.is_closed() { Verdict::End } else { self.progress.verdict(is_tool_running) };
        let starting = |keep_bytes| start(self.launch.clone(), self.file.clone(), keep_bytes).boxed();
        self.place = match verdict {
            Verdict::End | Verdict::Settle => Place::Lost(exit),
            Verdict::GoOn => Place::Moving { starting: starting(None), exit },
            // The task is sent again, so the file must not hold it already.
            Verdict::BeginAgain => Place::Moving { starting: starting(Some(self.earlier_bytes)), exit },
        };
        (verdict == Verdict::Settle).then_some(Event::Signal(Signal::Settled))
    }

    fn restart(&mut self, mut process: PiProcess, exit: Exit) {
        // The line and the reply that the worker had begun will never end.
        let collector = self.shared.collector();
        collector.feed(b"\n");
        collector.take_draft();
        mem::swap(collector, process.collector());
        for order in mem::take(&mut self.progress.standing_orders) {
            process.send("", &Command::Order(order));
        }
        let (prompt, command) = self.progress.take_restart();
        process.send(&prompt, &command);
        process.collector().signals.push_back(Signal::Helper(HelperReport::Note(NOTE.to_owned())));
        self.place = Place::Restarting { process: Box::new(process), prompt, exit };
    }

    /// Takes the response to the restart.
    fn settle_in(&mut self, has_reached_model: bool) {
        let Place::Restarting { mut process, exit, .. } = mem::replace(&mut self.place, Place::Worker) else { return };
        if !has_reached_model {
            mem::swap(self.shared.collector(), process.collector());
            self.place = Place::Lost(exit);
            return;
        }
        for (id, command) in mem::take(&mut self.progress.unanswered) {
            process.send(&id, &command);
        }
        self.place = Place::Own(process);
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
    PiProcess::start_rpc(&launch, Some(&file), &CancellationToken::new()).await.ok()
}

#[async_trait]
impl ChildSession for Rescuable {
    fn profile(&self) -> Profile {
        self.shared.profile()
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        self.current().collector()
    }

    fn send(&mut self, id: &str, command: &Command) {
        match &mut self.place {
            Place::Own(process) => return process.send(id, command),
            Place::Worker => self.shared.send(id, command),
            Place::Moving { .. } | Place::Restarting { .. } | Place::Lost(_) => {}
        }
        self.progress.note_command(id, command);
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.current().answer_dialog(id, answer);
    }

    async fn next(&mut self) -> Event {
        loop {
            match &mut self.place {
                Place::Worker => match self.shared.next().await {
                    Event::Gone(exit) => {
                        if let Some(event) = self.lose_worker(exit) {
                            return event;
                        }
                    }
                    event => {
                        if let Event::Signal(signal) = &event {
                            self.progress.note_signal(signal);
                        }
                        return event;
                    }
                },
                Place::Moving { starting, exit } => {
                    let exit = exit.clone();
                    match starting.await.filter(|_| !self.progress.forbids_restart()) {
                        Some(process) => self.restart(process, exit),
                        None => self.place = Place::Lost(exit),
                    }
                }
                Place::Restarting { process, prompt, .. } => {
                    let event = process.next().await;
                    if let Event::Signal(Signal::Response(response)) = &event
                        && response.id == *prompt
                    {
                        self.settle_in(response.success && !response.was_handled());
                    }
                    return event;
                }
                Place::Own(process) => return process.next().await,
                Place::Lost(exit) => return Event::Gone(exit.clone()),
            }
        }
    }

    fn take_stderr(&mut self) -> String {
        self.current().take_stderr()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        self.current().leftovers().await
    }

    async fn close(self: Box<Self>, closing: Closing) {
        match self.place {
            Place::Restarting { process, .. } | Place::Own(process) => process.close(closing).await,
            Place::Worker | Place::Moving { .. } | Place::Lost(_) => Box::new(self.shared).close(closing).await,
        }
    }
}
