//! The session file, in Pi's format.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Clone)]
pub struct Session {
    pub path: Option<PathBuf>,
    pub model: String,
    pub thinking: String,
    /// How many tasks this process has been given.
    pub tasks: u32,
}

impl Session {
    /// Like Pi, moves to the directory that an existing session names.
    pub fn open(&mut self, path: &str) {
        self.path = Some(path.into());
        let header = File::open(path).ok().and_then(|file| BufReader::new(file).lines().next()?.ok());
        if let Some(header) = header {
            let header: Value = serde_json::from_str(&header).expect("a session starts with its header");
            env::set_current_dir(header["cwd"].as_str().unwrap()).unwrap();
        }
    }

    /// Like Pi, writes nothing before the first message.
    pub fn append(&self, message: &Value) {
        let Some(path) = &self.path else { return };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        let timestamp = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut write = |entry: Value| file.write_all(format!("{entry}\n").as_bytes()).unwrap();
        if fs::metadata(path).unwrap().len() == 0 {
            let (id, cwd) = (Uuid::new_v4().to_string(), env::current_dir().unwrap());
            write(json!({ "type": "session", "version": 3, "id": id, "timestamp": timestamp, "cwd": cwd }));
        }
        // Every line is an entry, and an entry's id is the number of its line.
        let lines = BufReader::new(File::open(path).unwrap()).split(b'\n').count();
        let (id, parent) = (format!("{lines:08x}"), (lines > 1).then(|| format!("{:08x}", lines - 1)));
        write(json!({ "type": "message", "id": id, "parentId": parent, "timestamp": timestamp, "message": message }));
    }
}
