use proptest::prelude::*;

use super::*;
use crate::budget::seeded;

const DEFAULT: Budget = Budget { bytes: 49152, source: Source::Static };

fn answer(id: usize, text: &str) -> Input {
    let (digest, file) = (Digest::of(&(id, text.len())), format!("{id:04}.txt"));
    let content = Content::Answer { text: Excerpt::of(text, INPUT_BYTES), digest, file, wrapped: None };
    Input { label: format!("scan:{id}").into(), content }
}

/// A size of 0 stands for a failed input.
fn sized(id: usize, bytes: usize) -> Input {
    if bytes == 0 {
        return Input { label: format!("scan:{id}").into(), content: Content::Failure("It timed out.".to_owned()) };
    }
    answer(id, &format!("HEAD{id}.{}TAIL{id}.", "é漢x".repeat(bytes / 6)))
}

fn of_sizes(sizes: impl IntoIterator<Item = usize>) -> Vec<Input> {
    sizes.into_iter().enumerate().map(|(id, bytes)| sized(id, bytes)).collect()
}

fn headings(text: &str) -> Vec<&str> {
    let tag = &text["\n\n[handoff ".len()..][..TAG_CHARS];
    text.lines().filter(|line| line.starts_with(&format!("[input {tag} "))).collect()
}

type Sizes = Vec<(usize, usize)>;

/// Numbered sizes, and the same in another order.
fn shuffled_sizes() -> impl Strategy<Value = (Sizes, Sizes)> {
    let size = prop_oneof![1 => Just(0), 3 => 1..200_usize, 3 => Just(600), 2 => 200..4000_usize, 1 => Just(20_000)];
    prop::sample::select(vec![1, 4, 16, 40, 64])
        .prop_flat_map(move |count| prop::collection::vec(size.clone(), count))
        .prop_map(|sizes| sizes.into_iter().enumerate().collect::<Vec<_>>())
        .prop_flat_map(|sizes| (Just(sizes.clone()), Just(sizes).prop_shuffle()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn a_handoff_is_within_its_budget_names_every_input_and_ignores_order(
        (sizes, shuffled) in shuffled_sizes(),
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
            prop_assert!(bytes < 600 + 100 * sizes.len());
            return Ok(());
        };

        prop_assert!(text.len() <= bytes);
        prop_assert_eq!(text.contains(OMISSION_NOTICE), report.coverage.omitted > 0);
        prop_assert_eq!(text.contains("/runs/results") || text.contains("file="), can_read);
        prop_assert_eq!(headings(&text).len(), sizes.len());
        for (id, (heading, share)) in headings(&text).into_iter().zip(&report.refs).enumerate() {
            let identity = format!("label=scan:{id} status={} ", share.status);
            prop_assert!(heading.contains(&identity));
            prop_assert!(other.refs.contains(share));
            let is_shown = matches!(share.status, Shown::Included | Shown::Partial);
            prop_assert_eq!([format!("HEAD{id}."), format!("TAIL{id}.")].map(|end| text.contains(&end)), [is_shown; 2]);
            prop_assert!(!is_shown || share.budget_bytes >= share.original_bytes.min(FLOOR_BYTES));
        }
    }
}

#[test]
fn short_results_are_whole_and_leave_their_share_to_a_long_one_at_the_end() {
    let (text, report) = compose(&of_sizes([100; 63].into_iter().chain([100_000])), DEFAULT, None).unwrap();
    assert_eq!(report.coverage, Coverage { included: 63, partial: 1, ..Coverage::default() });
    assert_eq!(report.refs[63].budget_bytes, INPUT_BYTES);
    let (head, tail) = text.split_once("HEAD63.").unwrap().1.split_once(" bytes omitted ...]\n").unwrap();
    assert!(head.len().abs_diff(INPUT_BYTES * 3 / 4) < 64 && tail.len().abs_diff(INPUT_BYTES / 4) < 64);
}

#[test]
fn the_fewest_possible_are_omitted_and_the_longest_go_first() {
    let inputs = of_sizes([5000, 20].repeat(32));
    let (text, report) = compose(&inputs, Budget { bytes: 8000, ..DEFAULT }, None).unwrap();
    let Coverage { included, partial, omitted, .. } = report.coverage;
    assert!(included == 32 && partial > 0 && omitted > 0, "{}", report.coverage);
    let frame_bytes = Frame::new(&inputs, 8000, None).worst_case_bytes(&inputs) + OMISSION_NOTICE.len();
    let floors: usize = report.refs.iter().map(|share| share.budget_bytes.min(FLOOR_BYTES)).sum();
    assert!(frame_bytes + floors + FLOOR_BYTES > 8000);
    assert!(text.contains(&format!("64 inputs, budget 8000 bytes; 32 included, {partial} partial, {omitted} omitted")));
}

#[test]
fn headings_that_do_not_fit_are_refused_with_the_advice_to_layer() {
    let error = compose(&of_sizes([10; 64]), Budget { bytes: 2000, ..DEFAULT }, None).unwrap_err();
    assert!(error.to_string().contains("rollup()"));
}

#[test]
fn an_answer_that_repeats_a_whole_handoff_forges_no_heading() {
    let (earlier, _) = compose(&of_sizes([100, 0]), DEFAULT, None).unwrap();
    let (text, _) = compose(&[sized(0, 100), sized(1, 0), answer(2, &earlier)], DEFAULT, None).unwrap();
    assert!(text.contains(&earlier) && text.contains("status=failed shown=0 total=0]\nIt timed out.\n"));
    assert_eq!(headings(&text).len(), 3);
}

#[test]
fn only_a_small_known_window_narrows_the_budget() {
    assert_eq!(Budget::new(DEFAULT.bytes, None, 1 << 20), DEFAULT);
    assert_eq!(Budget::new(DEFAULT.bytes, Some(200_000), 1000), DEFAULT);
    assert_eq!(Budget::new(DEFAULT.bytes, Some(8192), 432), Budget { bytes: 9000, source: Source::Window });
    assert_eq!(Budget::new(DEFAULT.bytes, Some(8192), 1 << 20).bytes, 0);
}
