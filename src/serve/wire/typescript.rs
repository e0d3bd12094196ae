//! Generates `extension/wire.ts`, and fails while the file in the repository is another.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use ts_rs::{Config, TS, TypeVisitor};

use super::*;
use crate::pi::{Assignment, Touch};
use crate::serve::inspector;
use crate::tools::kept::MAX_LINE_BYTES;
use crate::tools::models::Declarations;
use crate::tools::{Delivery, Said, Suggestion, ToolReply};

const UPDATE: &str = "UPDATE_WIRE";

struct Types {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Types {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only named types have a place of their own.
        if T::output_path().is_some() && self.by_name.insert(T::ident(&self.config), T::decl(&self.config)).is_none() {
            T::visit_dependencies(self);
        }
    }
}

impl Types {
    fn name<T: TS + 'static>(&mut self) -> String {
        self.visit::<T>();
        T::visit_generics(self);
        T::name(&self.config)
    }
}

fn generate() -> String {
    let mut types = Types { config: Config::new().with_large_int("number"), by_name: BTreeMap::new() };
    types.visit::<Declarations>();
    types.visit::<Request>();
    types.visit::<Outbound>();
    types.visit::<Assignment>();
    types.visit::<Touch>();
    types.visit::<crate::model::NextModel>();
    let replies = [
        ("tool", types.name::<ToolReply>()),
        ("cancel spokenTo ping prestart turnEnded hold answer key keepAll stop", types.name::<()>()),
        ("worktreesLeft", types.name::<Vec<String>>()),
        ("deliveries", types.name::<Delivery>()),
        ("inherited", types.name::<Option<ToolReply>>()),
        ("command", types.name::<Said>()),
        ("suggest", types.name::<Vec<Suggestion>>()),
        ("leavingQuestion reminder farewell", types.name::<Option<String>>()),
        ("inspect", types.name::<inspector::QueryResult>()),
        ("act spawn", types.name::<String>()),
    ];
    let replies =
        replies.iter().flat_map(|(names, reply)| names.split(' ').map(move |name| format!("  {name}: {reply};\n")));

    let mut text = format!("// Generated from src/serve/wire/ by `{UPDATE}=1 cargo test --lib wire`. Do not edit.\n\n");
    text += &format!("export const MAX_LINE_BYTES = {MAX_LINE_BYTES};\n\n");
    text += &format!("export const NOTE_STARTS = {:?};\n\n", crate::text::OUR_STARTS);
    text += &format!("export interface Replies {{\n{}}}\n", replies.collect::<String>());
    text.extend(types.by_name.values().map(|declaration| format!("\nexport {declaration}\n")));
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[test]
fn the_extension_has_the_current_wire_types() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("extension/wire.ts");
    if env::var_os(UPDATE).is_some() {
        fs::write(&path, generate()).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap().lines().eq(generate().lines());
    assert!(is_current, "extension/wire.ts is stale. Run: {UPDATE}=1 cargo test --lib wire");
}
