//! Plans the layers of a `rollup()` that has no `groupSize`, so that every byte reaches one report agent.
//!
//! 1. Before each layer, `sandbox/rollup.js` sends the layer's inputs and the calls that remain.
//! 2. On a resume, the groups that have reports are formed again (`kept`). The rest is packed for the
//!    receiving model's window (`pack`), or gets fair shares where that cannot work (`layer`).
//! 3. Each portion of a result gets a ref of its own, and the script makes ordinary calls with those.

mod kept;
mod layer;
mod pack;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::kept::Names;
use self::layer::{Bounds, Layer};
use self::pack::{Group, InputSize, Packer, Slice};
use super::context::RunContext;
use super::contract::Contract;
use super::folder::Digest;
use super::handoff::{
    Budget, Evidence, Frame, Grouping, HandoffReport, PackedGroup, Part, Portion, Shown, UnreadInput,
};
use super::options::{GivenInput, Options};
use super::refs::Upstream;
use crate::error::{Result, refusal};
use crate::store::blocking;

/// The most that `rollup.js` adds to a prompt, to tell of results that were lost on the way.
const GAP_NOTICE_BYTES: usize = 160;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LayerRequest {
    prompt: String,
    /// JSON text, as for a call.
    options: String,
    inputs: Vec<GivenInput>,
    /// Counts from 1.
    layer: usize,
    /// As the plan of the layer before gave it.
    lightest: Option<usize>,
    calls: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RollupPlan {
    groups: Vec<Vec<Member>>,
    /// The inputs that no group has a place for.
    left_out: Vec<usize>,
    later_calls: usize,
    lightest: usize,
    note: Option<String>,
}

#[derive(Serialize)]
struct Member {
    /// Among the request's inputs.
    index: usize,
    /// `None` for a failure, which is passed on as it is.
    #[serde(rename = "ref")]
    reference: Option<String>,
}

struct LayerInput {
    index: usize,
    upstream: Upstream,
    source: UnreadInput,
    bytes: usize,
}

pub async fn plan_layer(context: Arc<RunContext>, request: String) -> Value {
    plan(context, &request).await.map_or_else(|error| json!({ "error": error.to_string() }), |plan| json!(plan))
}

async fn plan(context: Arc<RunContext>, request: &str) -> Result<RollupPlan> {
    let request: LayerRequest =
        serde_json::from_str(request).map_err(|error| refusal!(Invalid, "Bad inputs: {error}."))?;
    let Options { setup, schema, acceptance, .. } = Options::parse(&request.options)?;
    let contract = Contract::new(schema, acceptance)?;
    let results = context.folder.results();
    let upstreams = context.monitor.live().refs.resolve(request.inputs)?;
    let inputs = blocking(move || measure(upstreams, &results)).await?;

    let task = Digest::of(&(&request.prompt, &setup, &contract, request.layer));
    let names = Names::new(task, inputs.iter().map(|input| input.source.identity().0).collect());
    let kept = names.kept(earlier_reports(&context).iter().filter_map(packed_group));
    let sizes: Vec<_> = inputs.iter().map(|input| input.bytes).collect();
    let bounds = Bounds { calls: request.calls, lightest: request.lightest };

    let configured = context.situation.config.handoff_bytes;
    let (inputs, layer) = if kept.len() <= bounds.calls && layer::uncovered(&sizes, &kept).is_empty() {
        // All of it is replayed, so no child has to start to tell its window.
        (inputs, Layer { later_calls: usize::from(kept.len() > 1), groups: kept, fallback: None })
    } else {
        let recipient = context.recipient(&setup).await?;
        let prompt_bytes = request.prompt.len() + GAP_NOTICE_BYTES + contract.instructions().len();
        let budget = Budget::new(configured, recipient.window, prompt_bytes);
        let folder = recipient.can_read.then(|| context.folder.results());
        blocking(move || {
            let layer = decide(&inputs, &Frame::new(budget, folder.as_deref()), kept, bounds);
            layer.map(|layer| (inputs, layer))
        })
        .await?
    };

    let weight = layer::weight(sizes.iter().copied());
    let left_out = layer::uncovered(&sizes, &layer.groups).into_iter().map(|slice| inputs[slice.input].index);
    Ok(RollupPlan {
        groups: hand_out(&context, &inputs, &names, &layer),
        left_out: left_out.collect(),
        later_calls: layer.later_calls,
        lightest: request.lightest.map_or(weight, |lightest| lightest.min(weight)),
        note: layer.fallback.map(|fallback| format!("{fallback}.")),
    })
}

fn earlier_reports(context: &RunContext) -> &[HandoffReport] {
    context.earlier.as_ref().map_or(&[], |earlier| earlier.handoffs())
}

fn packed_group(report: &HandoffReport) -> Option<&PackedGroup> {
    match &report.rollup {
        Some(Grouping::Packed(group)) => Some(group),
        _ => None,
    }
}

/// Sorts the inputs by their content.
fn measure(upstreams: Vec<Upstream>, results: &Path) -> Result<Vec<LayerInput>> {
    let measure = |(index, upstream): (usize, Upstream)| {
        let source = upstream.source(results);
        let bytes = source.evidence.as_ref().map_or(Ok(0), Evidence::bytes)?;
        Ok(LayerInput { index, upstream, source, bytes })
    };
    let mut inputs: Vec<_> = upstreams.into_iter().enumerate().map(measure).collect::<Result<_>>()?;
    inputs.sort_by_cached_key(|input| input.source.identity());
    Ok(inputs)
}

fn decide(inputs: &[LayerInput], frame: &Frame, kept: Vec<Group>, bounds: Bounds) -> Result<Layer> {
    let size = |LayerInput { source, bytes, .. }: &LayerInput| {
        let reason = source.evidence.as_ref().err().map_or(0, String::len);
        InputSize { bytes: *bytes, overhead: frame.bytes_around(source, Shown::Included, *bytes) + reason }
    };
    let read = |slice: &Slice| match &inputs[slice.input].source.evidence {
        Ok(evidence) => evidence.read(slice.bytes.clone()),
        Err(_) => Ok(String::new()),
    };
    let sizes: Vec<_> = inputs.iter().map(size).collect();
    layer::decide(&Packer { sizes: &sizes, room: frame.room_for_whole_inputs(), read: &read }, kept, bounds)
}

/// Gives each slice a ref. Groups and their members follow the script's order, which is the one that a reader expects.
fn hand_out(context: &RunContext, inputs: &[LayerInput], names: &Names, layer: &Layer) -> Vec<Vec<Member>> {
    let mut starts = vec![Vec::new(); inputs.len()];
    for slice in layer.groups.iter().flatten() {
        starts[slice.input].push(slice.bytes.start);
    }
    let part = |Slice { input, bytes }: &Slice| {
        let (number, of) = (starts[*input].iter().filter(|&&start| start <= bytes.start).count(), starts[*input].len());
        (of > 1).then_some(Part { number, of })
    };
    let position = |slice: &Slice| (inputs[slice.input].index, slice.bytes.start);
    let mut groups = layer.groups.clone();
    groups.iter_mut().for_each(|group| group.sort_by_key(position));
    groups.sort_by_key(|group| group.first().map(position));

    let members = |group: &Group| {
        let packed = || Grouping::Packed(names.describe(group));
        let grouping = Arc::new(layer.fallback.map_or_else(packed, Grouping::FairShares));
        let member = |slice: &Slice| {
            let LayerInput { index, upstream, .. } = &inputs[slice.input];
            let max_share = context.situation.config.handoff_bytes;
            let portion =
                Portion { bytes: slice.bytes.clone(), part: part(slice), max_share, grouping: Arc::clone(&grouping) };
            let portion = Upstream { portion: Some(portion), ..upstream.clone() };
            let reference = upstream.result.is_ok().then(|| context.monitor.live().refs.add(portion));
            Member { index: *index, reference }
        };
        group.iter().map(member).collect()
    };
    groups.iter().map(members).collect()
}

#[cfg(test)]
mod tests;
