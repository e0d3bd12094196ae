use proptest::prelude::*;

use super::kept::Names;
use super::layer::{Bounds, Layer, decide, uncovered, weight};
use super::pack::{Group, InputSize, Packer, Slice};
use crate::budget::seeded;
use crate::workflow::folder::Digest;
use crate::workflow::handoff::{Fallback, MAX_INPUTS, PART_BYTES};

const HEADING: usize = 70;
const ROOM: usize = 4000;
const FIRST: Bounds = Bounds { calls: 1024, lightest: None };

fn lines(count: usize, width: usize) -> String {
    format!("{}\n", "x".repeat(width - 1)).repeat(count)
}

fn with_packer<T>(texts: &[String], room: usize, work: impl FnOnce(&Packer) -> T) -> T {
    let sizes: Vec<_> = texts.iter().map(|text| InputSize { bytes: text.len(), overhead: HEADING }).collect();
    let read = |slice: &Slice| Ok(String::from_utf8_lossy(&texts[slice.input].as_bytes()[slice.bytes.clone()]).into());
    work(&Packer { sizes: &sizes, room, read: &read })
}

fn layer(texts: &[String], bounds: Bounds) -> Layer {
    with_packer(texts, ROOM, |packer| decide(packer, Vec::new(), bounds).unwrap())
}

/// Every byte is in one group, each group fits, and a cut is inside a line only if no group can hold that line.
#[track_caller]
fn assert_shows_everything(texts: &[String], groups: &[Group]) {
    let sizes: Vec<_> = texts.iter().map(String::len).collect();
    assert_eq!(uncovered(&sizes, groups), []);
    assert_eq!(groups.iter().flatten().map(|slice| slice.bytes.len()).sum::<usize>(), sizes.iter().sum::<usize>());
    for group in groups {
        let used: usize = with_packer(texts, ROOM, |packer| group.iter().map(|slice| packer.cost(slice)).sum());
        let inputs: std::collections::HashSet<_> = group.iter().map(|slice| slice.input).collect();
        assert!(used <= ROOM && group.len() <= MAX_INPUTS && inputs.len() == group.len(), "{group:?}");
        for slice in group {
            let (before, after) = texts[slice.input].split_at(slice.bytes.start);
            let [start, end] = [before.rsplit('\n').next(), after.split('\n').next()].map(|half| half.unwrap().len());
            assert!(start == 0 || start + end >= ROOM - HEADING - PART_BYTES, "{slice:?}");
        }
    }
}

fn listed() -> impl Strategy<Value = String> {
    (prop_oneof![0..3_usize, 0..60_usize, 0..400_usize], 1..120_usize).prop_map(|(count, width)| lines(count, width))
}

fn awkward() -> impl Strategy<Value = String> {
    let piece = prop::sample::select(vec!["a", "word ", "\n", "漢", "\u{301}", "\r\n", "👩‍👩‍👧"]);
    let run = (piece, prop_oneof![4 => 1..3_usize, 1 => 0..2500_usize]).prop_map(|(piece, count)| piece.repeat(count));
    prop::collection::vec(run, 0..8).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn every_byte_is_in_one_group_of_close_to_the_fewest(texts in prop::collection::vec(listed(), 1..90)) {
        let Layer { groups, fallback, .. } = layer(&texts, FIRST);
        prop_assert_eq!(fallback, None);
        assert_shows_everything(&texts, &groups);
        let fewest = texts.iter().map(|text| text.len() + HEADING).sum::<usize>().div_ceil(ROOM);
        prop_assert!(groups.len() <= fewest + fewest / 6 + 1, "{} for {fewest}", groups.len());
    }

    #[test]
    fn text_of_any_shape_is_shown_whole(texts in prop::collection::vec(awkward(), 1..12)) {
        assert_shows_everything(&texts, &layer(&texts, FIRST).groups);
    }

    #[test]
    fn a_rollup_ends_within_its_calls_whatever_its_reports_are(
        mut texts in prop::collection::vec(listed(), 1..200),
        report_lines in prop::collection::vec(0..120_usize, 1..4),
        calls in prop_oneof![1..40_usize, Just(1024)],
    ) {
        let mut bounds = Bounds { calls, lightest: None };
        for number in 0.. {
            let Layer { groups, later_calls, .. } = layer(&texts, bounds);
            prop_assert!(groups.len() + later_calls <= bounds.calls && number < 30);
            if groups.len() == 1 {
                break;
            }
            let weight = weight(texts.iter().map(String::len));
            let lightest = Some(bounds.lightest.map_or(weight, |lightest| lightest.min(weight)));
            bounds = Bounds { calls: bounds.calls - groups.len(), lightest };
            texts = vec![lines(report_lines[number % report_lines.len()], 50); groups.len()];
        }
    }

    #[test]
    fn a_resume_keeps_the_finished_groups_under_another_budget(
        texts in prop::collection::vec(listed(), 20..40),
        finished in prop::collection::vec(any::<bool>(), 1..6),
    ) {
        let mut texts = [texts.clone(), texts].concat();
        texts.sort_by_cached_key(Digest::of);
        let names = Names::new(Digest::of("task"), texts.iter().map(Digest::of).collect());
        let before = with_packer(&texts, ROOM * 3 / 4, |packer| decide(packer, Vec::new(), FIRST).unwrap()).groups;
        let done: Vec<_> = before.into_iter().zip(finished.iter().cycle()).filter(|(_, done)| **done).collect();
        let done: Vec<_> = done.into_iter().map(|(group, _)| group).collect();
        let journal: Vec<_> = done.iter().chain(&done).map(|group| names.describe(group)).collect();

        let after = with_packer(&texts, ROOM, |packer| decide(packer, names.kept(&journal), FIRST).unwrap()).groups;
        prop_assert!(done.iter().all(|group| after.contains(group)));
        assert_shows_everything(&texts, &after);
    }
}

#[test]
fn results_stay_whole_unless_splitting_saves_many_calls() {
    let slices = |texts: &[String]| {
        let groups = layer(texts, FIRST).groups;
        assert_shows_everything(texts, &groups);
        (groups.len(), groups.concat().len())
    };
    assert_eq!(slices(&vec![lines(41, 50); 3]), (3, 3));
    assert_eq!(slices(&vec![lines(41, 50); 20]).0, 11);
    // The bytes need 38 groups. The short results alone need 10, for their number, and the long one 26.
    assert!(slices(&[vec![lines(2, 5); 640], vec![lines(2000, 50)]].concat()).0 <= 40);
}

#[test]
fn too_few_calls_give_fair_shares_in_all_the_calls_there_are() {
    let texts = vec![lines(70, 50); 9];
    assert_eq!(layer(&texts, Bounds { calls: 10, ..FIRST }).fallback, None);
    let Layer { groups, fallback, later_calls } = layer(&texts, Bounds { calls: 4, ..FIRST });
    assert_eq!((fallback, later_calls), (Some(Fallback::TooFewCalls), 1));
    assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [3, 3, 3]);
}

#[test]
fn a_fair_group_takes_no_more_inputs_than_it_has_room_for() {
    let texts = [vec![lines(2, 5); 100], vec![lines(2000, 50)]].concat();
    let members = |calls| layer(&texts, Bounds { calls, ..FIRST }).groups.iter().map(Vec::len).max();
    assert_eq!([members(7), members(1), members(0)], [Some(20), Some(55), Some(55)]);
}

#[test]
fn reports_that_do_not_shrink_get_one_last_call() {
    let texts = vec![lines(70, 50); 9];
    let lightest = Some(weight(texts.iter().map(String::len)));
    let Layer { groups, fallback, .. } = layer(&texts, Bounds { lightest, ..FIRST });
    assert_eq!((groups.len(), groups[0].len(), fallback), (1, 9, Some(Fallback::NotShrinking)));
}

#[test]
fn a_group_is_not_kept_for_another_task_or_without_all_its_inputs() {
    let names = |task: &str, contents: &[u8]| {
        let mut contents: Vec<_> = contents.iter().map(Digest::of).collect();
        contents.sort();
        Names::new(Digest::of(task), contents)
    };
    let journal = [names("merge", &[1, 1]).describe(&uncovered(&[5, 5], &[]))];
    assert_eq!(names("merge", &[1, 1, 2]).kept(&journal).len(), 1);
    assert!(names("merge", &[1, 2]).kept(&journal).is_empty() && names("rank", &[1, 1]).kept(&journal).is_empty());
}
