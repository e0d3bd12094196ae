//! Water-filling: everyone gets the same level, and whoever needs less leaves the rest to the others.

/// What one text asks of a shared budget, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Granted even when the budget cannot cover it.
    pub floor: usize,
    /// More than this is of no use.
    pub need: usize,
}

impl Claim {
    fn at(self, level: usize) -> usize {
        level.max(self.floor).min(self.need)
    }
}

/// One share for each claim. The shares exceed `budget` only when the floors alone do.
///
/// A share depends on its own claim and the common level alone, so order cannot matter. The price
/// is a remainder of less than one byte a claim, which nobody gets.
pub fn water_fill(claims: &[Claim], budget: usize) -> Vec<usize> {
    let total = |level| claims.iter().fold(0_usize, |sum, claim| sum.saturating_add(claim.at(level)));
    let level = highest_level(budget, |level| total(level) <= budget);
    claims.iter().map(|claim| claim.at(level)).collect()
}

/// The same for texts that are cut between lines, and so use less than their share. That rest goes to the others.
///
/// `cost(text, level)` is what a text uses at a level. Gives each of `count` texts its level. Level 0 must fit.
/// The common level is the highest that fits, and then the earlier texts whose next line still fits get one more.
pub fn water_fill_by(count: usize, budget: usize, cost: impl Fn(usize, usize) -> usize) -> Vec<usize> {
    let total = |level| (0..count).map(|text| cost(text, level)).sum::<usize>();
    let level = highest_level(budget, |level| total(level) <= budget);
    let mut spare = budget - total(level);
    let own_level = |text| {
        let step = cost(text, level + 1).saturating_sub(cost(text, level));
        let is_raised = (1..=spare).contains(&step);
        spare -= if is_raised { step } else { 0 };
        level + usize::from(is_raised)
    };
    (0..count).map(own_level).collect()
}

/// Bisects for a level up to `ceiling` that fits, while the next does not. Gives 0 if none fits.
fn highest_level(mut ceiling: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut fitting = 0;
    while fitting < ceiling {
        let level = fitting + (ceiling - fitting).div_ceil(2);
        if fits(level) {
            fitting = level;
        } else {
            ceiling = level - 1;
        }
    }
    fitting
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn claims() -> impl Strategy<Value = Vec<Claim>> {
        let claim = (0..300_usize, 0..20_000_usize).prop_map(|(floor, need)| Claim { floor: floor.min(need), need });
        prop::collection::vec(claim, 0..64)
    }

    #[test]
    fn short_claims_leave_their_share_to_long_ones() {
        let claims = [10, 5000, 90, 5000].map(|need| Claim { floor: 0, need });
        assert_eq!(water_fill(&claims, 1000), [10, 450, 90, 450]);
    }

    proptest! {
        #![proptest_config(crate::budget::seeded())]

        #[test]
        fn the_budget_is_kept_and_used(claims in claims(), budget in 0..200_000_usize) {
            let spent: usize = water_fill(&claims, budget).iter().sum();
            let floors: usize = claims.iter().map(|claim| claim.floor).sum();
            let needs: usize = claims.iter().map(|claim| claim.need).sum();
            prop_assert!(spent <= budget.max(floors));
            prop_assert!(spent + claims.len() >= budget.min(needs));
        }

        #[test]
        fn order_changes_no_share(
            (claims, shuffled) in claims().prop_flat_map(|claims| (Just(claims.clone()), Just(claims).prop_shuffle())),
            budget in 0..200_000_usize,
        ) {
            let granted = |claims: &[Claim]| {
                let shares = water_fill(claims, budget);
                let mut rows: Vec<_> = claims.iter().zip(shares).map(|(c, share)| (c.floor, c.need, share)).collect();
                rows.sort_unstable();
                rows
            };
            prop_assert_eq!(granted(&claims), granted(&shuffled));
        }
    }
}
