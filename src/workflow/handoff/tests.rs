use proptest::prelude::*;

use super::cut::Ends;
use super::frame::OMISSION_NOTICE;
use super::input::INPUT_BYTES;
use super::*;
use crate::budget::seeded;
use crate::text::Label;

const DEFAULT: Budget = Budget { bytes: 49152, source: BudgetSource::Static, reminder_bytes: 0 };

fn input(id: usize, evidence: Result<Evidence, String>, text: &str) -> Input {
    let source = UnreadInput { label: format!("scan:{id}").into(), evidence, is_unfinished: false, portion: None };
    Input { source, text: Ends::whole(text.to_owned()) }
}

fn answer(id: usize, text: &str) -> Input {
    let evidence = Evidence { path: format!("{id:04}.txt").into(), wrapped: None, digest: Digest::of(&id) };
    input(id, Ok(evidence), text)
}

/// One line. A size of 0 stands for a failed input.
fn sized(id: usize, bytes: usize) -> Input {
    match bytes {
        0 => input(id, Err("It timed out.".to_owned()), "It timed out."),
        _ => answer(id, &format!("HEAD{id}.{}TAIL{id}.", "é漢x".repeat(bytes / 6))),
    }
}

fn of_sizes(sizes: impl IntoIterator<Item = usize>) -> Vec<Input> {
    sizes.into_iter().enumerate().map(|(id, bytes)| sized(id, bytes)).collect()
}

/// A line for each width.
fn output(id: usize, widths: &[usize]) -> Input {
    answer(
        id,
        &widths.iter().enumerate().map(|(n, &width)| format!("<{n}{}>\n", "é".repeat(width / 2))).collect::<String>(),
    )
}

fn tag(text: &str) -> &str {
    text["\n\n[handoff ".len()..].split_once(':').unwrap().0
}

fn headings(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with(&format!("[input {} ", tag(text)))).collect()
}

/// Numbered values, and the same in another order.
fn shuffled<T: Clone + std::fmt::Debug>(
    value: impl Strategy<Value = T> + Clone,
) -> impl Strategy<Value = [Vec<(usize, T)>; 2]> {
    prop::sample::select(vec![1, 4, 16, 40, 64])
        .prop_flat_map(move |count| prop::collection::vec(value.clone(), count))
        .prop_map(|values| values.into_iter().enumerate().collect::<Vec<_>>())
        .prop_flat_map(|values| (Just(values.clone()), Just(values).prop_shuffle()))
        .prop_map(Into::into)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn a_handoff_is_within_its_budget_names_every_input_and_ignores_order(
        [sizes, shuffled] in shuffled(
            prop_oneof![1 => Just(0), 3 => 1..200_usize, 3 => Just(600), 2 => 200..4000_usize, 1 => Just(20_000)],
        ),
        bytes in prop_oneof![300..16_000_usize, Just(DEFAULT.bytes)],
        can_read: bool,
    ) {
        let compose = |sizes: &[(usize, usize)]| {
            let inputs: Vec<_> = sizes.iter().map(|&(id, bytes)| sized(id, bytes)).collect();
            compose(&inputs, Budget { bytes, ..DEFAULT }, can_read.then_some(Path::new("/runs/results"))).ok()
        };
        let (first, second) = (compose(&sizes), compose(&shuffled));
        prop_assert_eq!(first.is_some(), second.is_some());
        let (Some((text, report)), Some((_, other))) = (first, second) else {
            prop_assert!(bytes < 400 + 90 * sizes.len());
            return Ok(());
        };

        prop_assert!(text.len() <= bytes);
        prop_assert_eq!(text.contains(OMISSION_NOTICE), report.coverage.omitted > 0);
        prop_assert_eq!(text.contains("/runs/results") || text.contains("file="), can_read);
        prop_assert_eq!(headings(&text).len(), sizes.len());
        for (id, (heading, share)) in headings(&text).into_iter().zip(&report.refs).enumerate() {
            let identity = format!("label=scan:{id} status={}", share.status);
            prop_assert!(heading.contains(&identity));
            prop_assert!(other.refs.contains(share));
            let is_shown = matches!(share.status, Shown::Included | Shown::Partial);
            prop_assert_eq!([format!("HEAD{id}."), format!("TAIL{id}.")].map(|end| text.contains(&end)), [is_shown; 2]);
            prop_assert!(!is_shown || share.budget_bytes >= share.original_bytes.min(FLOOR_BYTES));
        }
    }

    #[test]
    fn no_line_is_shown_in_halves_or_twice_and_the_room_is_used(
        [widths, shuffled] in shuffled(prop::collection::vec(prop_oneof![0..80_usize, 80..900_usize], 2..30)),
        bytes in prop_oneof![6000..16_000_usize, Just(DEFAULT.bytes)],
    ) {
        let compose = |widths: &[(usize, Vec<usize>)]| {
            let inputs: Vec<_> = widths.iter().map(|(id, widths)| output(*id, widths)).collect();
            compose(&inputs, Budget { bytes, ..DEFAULT }, None).unwrap()
        };
        let ((text, report), (_, other)) = (compose(&widths), compose(&shuffled));
        prop_assert!(text.len() <= bytes && report.refs.iter().all(|share| other.refs.contains(share)));

        let mut shown = 0;
        for body in text.split("\n[input ").skip(1) {
            let lines: Vec<_> = body.lines().skip(1).filter(|line| !line.starts_with('[')).collect();
            prop_assert!(lines.iter().all(|line| line.starts_with('<') && line.ends_with('>')), "{body}");
            prop_assert_eq!(lines.iter().collect::<std::collections::HashSet<_>>().len(), lines.len());
            shown += lines.iter().map(|line| line.len() + 1).sum::<usize>();
        }
        prop_assert_eq!(Some(shown), report.shown_bytes);
        prop_assert!(shown == report.original_bytes || text.len() + 1100 + 8 * widths.len() > bytes);
    }
}

#[test]
fn short_results_are_whole_and_leave_their_share_to_a_long_one_at_the_end() {
    let (text, report) = compose(&of_sizes([100; 63].into_iter().chain([100_000])), DEFAULT, None).unwrap();
    assert_eq!(report.coverage, Coverage { included: 63, partial: 1, ..Coverage::default() });
    assert_eq!(report.refs[63].budget_bytes, INPUT_BYTES);
    let (head, tail) = text.split_once("HEAD63.").unwrap().1.split_once("\n[...]\n").unwrap();
    assert!(head.len().abs_diff(INPUT_BYTES * 3 / 4) < 64 && tail.len().abs_diff(INPUT_BYTES / 4) < 64);
}

#[test]
fn a_paragraph_that_would_leave_the_share_unused_is_cut_inside() {
    let inputs = [answer(0, &format!("Title\n{}\nEnd", "word ".repeat(2000)))];
    let (text, _) = compose(&inputs, Budget { bytes: 2000, ..DEFAULT }, None).unwrap();
    assert!(text.len() > 1950 && text.contains("]\nTitle\nword word") && text.contains("word \nEnd\n"), "{text}");
}

#[test]
fn the_frame_of_sixteen_cut_inputs_takes_under_a_third_of_four_kibibytes() {
    let inputs: Vec<_> = (0..16).map(|id| output(id, &[60; 12])).collect();
    let (text, report) = compose(&inputs, Budget { bytes: 4096, ..DEFAULT }, None).unwrap();
    assert_eq!(report.coverage.partial, 16);
    assert!(text.len() - report.shown_bytes.unwrap() < 4096 / 3, "{text}");
}

#[test]
fn the_fewest_possible_are_omitted_and_the_longest_go_first() {
    let (text, report) = compose(&of_sizes([5000, 20].repeat(32)), Budget { bytes: 7000, ..DEFAULT }, None).unwrap();
    let Coverage { included, partial, omitted, .. } = report.coverage;
    assert!(included == 32 && partial > 0 && omitted > 0, "{}", report.coverage);
    // The headings are charged at their longest, which is up to 5 bytes more each.
    assert!(text.len() + FLOOR_BYTES + 5 * 64 > 7000);
    assert!(text.contains(&format!("64 inputs, budget 7000 bytes; 32 included, {partial} partial, {omitted} omitted")));
}

#[test]
fn headings_that_do_not_fit_are_refused_with_the_advice_to_layer() {
    let error = compose(&of_sizes([10; 64]), Budget { bytes: 2000, ..DEFAULT }, None).unwrap_err();
    assert!(error.to_string().contains("rollup()"));
}

#[test]
fn an_answer_that_knows_the_tag_in_advance_forges_no_heading() {
    // These inputs have the same digests in both handoffs, as if the child had found a hash of its own answer.
    let handoff = |text: &str| compose(&[sized(0, 100), sized(1, 0), answer(2, text)], DEFAULT, None).unwrap().0;
    let earlier = handoff("harmless");
    let text = handoff(&earlier);
    assert!(text.contains(&earlier) && text.contains("status=failed shown=0 total=0]\nIt timed out.\n"));
    assert_ne!(tag(&text), tag(&earlier));
    assert_eq!(headings(&text).len(), 3);
}

#[test]
fn a_long_file_is_read_at_its_ends_and_cut_as_the_whole_text_would_be() {
    let text: String = (0..20_000).map(|n| format!("行 {n}\r\n")).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("0000.txt");
    std::fs::write(&path, &text).unwrap();
    let evidence = Ok(Evidence { path, wrapped: None, digest: Digest::of(&0) });
    let read = UnreadInput { evidence, ..answer(0, "").source }.read().unwrap();
    assert!(read.text.head.len() < 2 * INPUT_BYTES);
    assert_eq!(compose(&[read], DEFAULT, None).unwrap(), compose(&[answer(0, &text)], DEFAULT, None).unwrap());
}

#[test]
fn only_a_handoff_that_shows_under_half_is_warned_of() {
    let label = Label::from("report".to_owned());
    let report = |bytes| compose(&of_sizes([bytes, 0]), DEFAULT, None).unwrap().1;
    assert!(warnings([(&label, &report(30_000)), (&label, &report(0))]).is_empty());

    let expected = "Handoff to report showed under half of its inputs' bytes (16%), and so did 1 more. \
        rollup() without groupSize shows them all.";
    let released = HandoffReport { shown_bytes: None, ..report(40_000) };
    assert_eq!(warnings([(&label, &released), (&label, &report(100_000))]), [expected]);

    let fair = HandoffReport { rollup: Some(Grouping::FairShares(Fallback::NotShrinking)), ..report(100_000) };
    let expected = "Handoff to report showed 16% of its inputs: \
        rollup() fell back to fair shares, as its reports did not get shorter.";
    assert_eq!(warnings([(&label, &fair)]), [expected]);
}

#[test]
fn only_a_small_known_window_narrows_the_budget() {
    assert_eq!(Budget::new(DEFAULT.bytes, None, 1 << 20), Budget { reminder_bytes: 1044, ..DEFAULT });
    assert_eq!(Budget::new(DEFAULT.bytes, Some(200_000), 1000), Budget { reminder_bytes: 1020, ..DEFAULT });
    assert_eq!(
        Budget::new(DEFAULT.bytes, Some(8192), 432),
        Budget { bytes: 9000, source: BudgetSource::Window, reminder_bytes: 452 }
    );
    let small = Budget::new(800, None, 5000);
    assert_eq!(small.reminder(&"x".repeat(5000)).len(), small.reminder_bytes);
    assert_eq!(Budget::new(DEFAULT.bytes, Some(8192), 1 << 20).bytes, 0);
}
